"""Sums each user's payments. As a Number, a total stays exact."""

from dataclasses import dataclass

from wasmill import Aggregate, Event, Number, export


@export
@dataclass
class Total(Aggregate[Number]):
    """Its fields are the step's `config`."""

    def empty(self) -> Number:
        return Number(0)

    def load(self, stored: Number | float) -> Number:
        return Number(stored)

    def fold(self, total: Number, event: Event) -> Number:
        amount = event.optional_number("/amount") or 0
        return total + amount

    def merge(self, total: Number, later: Number) -> Number:
        return total + later
