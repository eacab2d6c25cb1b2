"""`total` in Python. It stores the same JSON number, so either can replace the other."""

from dataclasses import dataclass

from wasmill import Aggregate, Event, export


@export
@dataclass
class Total(Aggregate[float]):
    field: str = "/amount"

    def amount(self, event: Event) -> float:
        value = event.value
        for name in self.field.split("/")[1:]:
            value = value[name]
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise TypeError(f"{self.field} is not a number")
        return value

    def empty(self) -> float:
        return 0

    def fold(self, total: float, event: Event) -> float:
        return total + self.amount(event)

    def subtract(self, total: float, event: Event) -> float:
        return total - self.amount(event)

    def merge(self, total: float, later: float) -> float:
        return total + later
