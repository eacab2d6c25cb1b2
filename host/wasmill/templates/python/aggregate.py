"""Sums each user's payments."""

from dataclasses import dataclass

from wasmill import Aggregate, Event, export


@export
@dataclass
class Total(Aggregate[int]):
    """Its fields are the step's `config`."""

    def empty(self) -> int:
        return 0

    def fold(self, total: int, event: Event) -> int:
        amount: int = event.value["amount"]
        return total + amount

    def merge(self, total: int, later: int) -> int:
        return total + later
