"""The four kinds of plugin. Any exception fails the record at hand."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar, cast

from .event import Event
from .migrations import Migrations
from .output import Output
from .timers import Timer, Timers

Acc = TypeVar("Acc")


class Plugin:
    state_version: int = 1
    """Names the layout of stored values. Raise it when they change their form."""

    def declared_fields(self) -> list[str]:
        """Up to 32 pointers that it reads with `field` or `number`, for the host to find."""
        return []

    def migrations(self) -> Migrations:
        """How stored values go between earlier state versions and this one."""
        return Migrations()


class Transform(Plugin, ABC):
    """Turns each record into any number of records."""

    @abstractmethod
    def apply(self, event: Event, out: Output) -> None:
        """Handles one record. To drop it, emit nothing."""


class Aggregate(Plugin, ABC, Generic[Acc]):
    """Folds the records of each key into an accumulator, which the host stores."""

    unordered: ClassVar[bool] = False
    """Whether folds and merges agree in any order. It then needs `merge`, and has no state."""

    @abstractmethod
    def empty(self) -> Acc:
        """A new accumulator."""

    @abstractmethod
    def fold(self, acc: Acc, event: Event, /) -> Acc:
        """Returns the accumulator with one more record in it."""

    def result(self, acc: Acc, /) -> Any:
        """What the step emits, and what a query shows."""
        return acc

    def merge(self, acc: Acc, later: Acc, /) -> Acc:
        """Adds in an accumulator that holds later records. Sessions need it."""
        raise NotImplementedError

    def subtract(self, acc: Acc, event: Event, /) -> Acc:
        """Takes away a record that was folded in. An aggregate of a table needs it."""
        raise NotImplementedError

    def store(self, acc: Acc, /) -> Any:
        """The accumulator as JSON has it: no sets, tuples, or keys that are not strings."""
        return acc

    def load(self, stored: Any, /) -> Acc:
        """Undoes `store`. Write `Number(stored)` for a `Number`, `Totals(**stored)` for a class."""
        return cast(Acc, stored)


class Join(Plugin, ABC):
    """Combines the pairs of records that the host has matched."""

    @abstractmethod
    def join(self, left: Event | None, right: Event | None) -> Any:
        """The result's value, or `None` to drop the pair."""


class Process(Plugin, ABC):
    """Logic with free use of state and timers."""

    @abstractmethod
    def process(self, event: Event, timers: Timers, out: Output) -> None:
        """Handles one record."""

    def on_timer(self, timer: Timer, timers: Timers, out: Output) -> None:
        """Handles a timer. What it emits has the timer's key, and its domain's current time."""
        return None


P = TypeVar("P", bound=type[Plugin])

exported: list[type[Plugin]] = []


def export(plugin: P) -> P:
    """Marks the class that the component runs."""
    exported.append(plugin)
    return plugin
