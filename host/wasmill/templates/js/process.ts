// Reports each user who has made no payment for a while.

import { StateMap, process } from "wasmill";

const lastSeen = new StateMap<number>("last-seen");

export default process((config: { after_ms: number }) => ({
  process(event, timers) {
    const before = lastSeen.get(event.key);
    if (before !== undefined) timers.cancel(before + config.after_ms, event.key);
    const seen = Math.max(event.timestamp, before ?? 0);
    timers.set(seen + config.after_ms, event.key);
    lastSeen.set(event.key, seen);
  },

  onTimer(timer, _, out) {
    out.emit({ last_seen: lastSeen.get(timer.key) });
    lastSeen.delete(timer.key);
  },
}));
