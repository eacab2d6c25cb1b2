// tests/plugins/members, in plain JavaScript.

import { Table, aggregate } from "wasmill";

const names = new Table("names");

export default aggregate(({ named }) => ({
  empty: () => [],

  fold(members, event) {
    const key = event.inputKeyBytes ? event.inputKey : "?";
    return [...members, (named && names.get(key)) || key].sort();
  },
}));
