"""Reports each user who has made no payment for a while."""

from dataclasses import dataclass

from wasmill import Event, Map, Output, Process, Timer, Timers, export

LAST_SEEN = Map[int]("last-seen")


@export
@dataclass
class Silence(Process):
    """Its fields are the step's `config`."""

    after_ms: int

    def process(self, event: Event, timers: Timers, out: Output) -> None:
        user, seen = event.key, event.timestamp
        if (before := LAST_SEEN.get(user)) is not None:
            timers.cancel(before + self.after_ms, user)
            seen = max(seen, before)
        timers.set(seen + self.after_ms, user)
        LAST_SEEN.put(user, seen)

    def on_timer(self, timer: Timer, timers: Timers, out: Output) -> None:
        out.emit({"last_seen": LAST_SEEN.get(timer.key)})
        LAST_SEEN.delete(timer.key)
