"""tests/plugins/probe, in Python."""

from dataclasses import dataclass

from wasmill import Cell, Event, Map, Migrations, Output, Process, Timer, Timers, export, log
from wasmill.state import KeyedCell, KeyedMap
from wasmill.table import Table

BLOCKED = Map[list[int]]("blocked-until")
CALLS = Cell[int]("calls")
VISITS = KeyedCell[int]("visits")
PAGES = KeyedMap[int]("pages")
RULES = Table[list]("rules")


@export
@dataclass
class Probe(Process):
    greeting: str
    state_version = 2

    def declared_fields(self):
        return ["/0", "/1", "/2/a", "/3"]

    def migrations(self):
        if self.greeting == "slip":
            return Migrations().up(1, lambda at: at)
        return Migrations().up(1, lambda at: [at], BLOCKED).down(1, lambda it: it[0], BLOCKED)

    def process(self, event: Event, timers: Timers, out: Output):
        if (key := event.key).startswith("user"):
            VISITS.set(key, (VISITS.get(key) or 0) + 1)
            PAGES.put(key, event.value, event.timestamp)
            PAGES.delete(key, "exit")
            out.emit([VISITS.get(key), [page.decode() for page, _ in PAGES.scan(key)]])
            return
        CALLS.set((CALLS.get() or 0) + 1)
        match event.key:
            case "echo":
                out.emit(event.value).header("from", event.input).header("seed", str(event.seed))
            case "shapes":
                out.emit_text(self.greeting).key("né").timestamp(event.timestamp + 5)
                out.emit_bytes(event.header("trace") or b"").branch("side")
                out.emit_tombstone()
                out.keep()
            case "parts":
                out.emit([event.field(it) for it in ["/0", "/1", "/2/a", "/3", "/4"]])
            case "list":
                found = [value for _, value in BLOCKED.scan("k")]
                out.emit([len(found), found[-1], CALLS.get()])
            case "rules":
                keys = [key for key, _ in RULES.scan(event.value)]
                out.emit([len(keys), keys[-1], RULES.get("r299")])
            case "wake":
                timers.set(timers.now() + 10, "woken")
            case "log":
                log.warn(self.greeting)
            case "fail":
                raise ValueError("told to fail")
            case "hog":
                bytearray(1 << 28)
            case _:
                while True:
                    pass

    def on_timer(self, timer: Timer, timers: Timers, out: Output):
        out.emit(timer.at)
