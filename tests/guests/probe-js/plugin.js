// tests/plugins/probe, in plain JavaScript.

import { KeyedCell, KeyedMap, StateCell, StateMap, Table, log, process, text } from "wasmill";

const blocked = new StateMap("blocked-until");
const calls = new StateCell("calls");
const visits = new KeyedCell("visits");
const pages = new KeyedMap("pages");
const rules = new Table("rules");

export default process(({ greeting }) => {
  if (!greeting) throw new Error("give a `greeting`");
  return {
    stateVersion: 2,
    declaredFields: ["/0", "/1", "/2/a", "/3"],
    migrations: [{ version: 1, of: greeting === "slip" ? undefined : blocked, up: (at) => [at], down: ([at]) => at }],

    process(event, timers, out) {
      const { key } = event;
      if (key.startsWith("user")) {
        visits.set(key, (visits.get(key) ?? 0) + 1);
        pages.set(key, event.value, event.timestamp);
        pages.delete(key, "exit");
        return out.emit([visits.get(key), [...pages.scan(key)].map(([page]) => text(page))]);
      }
      calls.set((calls.get() ?? 0) + 1);
      switch (event.key) {
        case "echo":
          return out.emit(event.value).header("from", event.input).header("seed", String(event.seed));
        case "shapes":
          out.emitText(greeting).key("né").timestamp(event.timestamp + 5);
          out.emitBytes(event.header("trace")).branch("side");
          out.emitTombstone();
          return out.keep();
        case "parts":
          return out.emit(["/0", "/1", "/2/a", "/3", "/4"].map((it) => event.field(it)));
        case "list": {
          const found = [...blocked.scan("k")];
          return out.emit([found.length, found.at(-1)[1], calls.get()]);
        }
        case "rules": {
          const keys = [...rules.scan(event.value)].map(([key]) => key);
          return out.emit([keys.length, keys.at(-1), rules.get("r299") ?? null]);
        }
        case "wake":
          return timers.set(timers.now() + 10, "woken");
        case "log":
          return log.warn(greeting);
        case "fail":
          throw new Error("told to fail");
        case "hog":
          return new Uint8Array(1 << 28);
        default:
          for (;;);
      }
    },

    onTimer(timer, _, out) {
      out.emit(timer.at);
    },
  };
});
