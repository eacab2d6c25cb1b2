"""`total` in Python. It stores the same JSON number, so either can replace the other."""

from dataclasses import dataclass

from wasmill import Aggregate, Event, Number, export


@export
@dataclass
class Total(Aggregate[Number]):
    field: str = "/amount"
    unordered = True

    def declared_fields(self) -> list[str]:
        return [self.field]

    def empty(self) -> Number:
        return Number(0)

    def load(self, stored: Number | float) -> Number:
        return Number(stored)

    def fold(self, total: Number, event: Event) -> Number:
        return total + (event.optional_number(self.field) or 0)

    def subtract(self, total: Number, event: Event) -> Number:
        return total - (event.optional_number(self.field) or 0)

    def merge(self, total: Number, later: Number) -> Number:
        return total + later
