"""Clocks and timers, all in epoch milliseconds."""

from typing import Any, Literal, NamedTuple

from ._columns import to_bytes
from ._host import interface

Domain = Literal["event", "wall"]


class Timer(NamedTuple):
    """A timer that has fallen due."""

    key: bytes
    at: int
    domain: Domain


def _domain(domain: Domain) -> Any:
    return interface("timers").Domain[domain.upper()]


class Clocks:
    def __init__(self, wall: int) -> None:
        self.event = 0
        self.wall = wall
        self.earliest_set = float("inf")


class Timers:
    """Timers are kept as state is. A replay fires those in event time at the same places."""

    def __init__(self, clocks: Clocks) -> None:
        self._clocks = clocks

    def now(self, domain: Domain = "event") -> int:
        """The step's event time, or the host's clock."""
        return self._clocks.event if domain == "event" else self._clocks.wall

    def set(self, at: int, key: str | bytes, domain: Domain = "event") -> None:
        """Sets a timer. Setting the same one again changes nothing."""
        if domain == "event":
            self._clocks.earliest_set = min(at, self._clocks.earliest_set)
        interface("timers").set(_domain(domain), _whole(at), to_bytes(key))

    def cancel(self, at: int, key: str | bytes, domain: Domain = "event") -> None:
        """Cancels a timer, if it is set."""
        interface("timers").cancel(_domain(domain), _whole(at), to_bytes(key))


def _whole(at: int) -> int:
    # The bindings would trap on anything else, and say nothing of where.
    if not isinstance(at, int) or abs(at) >= 1 << 63:
        raise TypeError(f"a timer's time is a whole number of milliseconds, not {at!r}")
    return at
