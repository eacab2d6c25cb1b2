"""Keeps the large payments, in cents."""

from dataclasses import dataclass

from wasmill import Event, Output, Transform, export


@export
@dataclass
class Large(Transform):
    """Its fields are the step's `config`."""

    at_least: int

    def apply(self, event: Event, out: Output) -> None:
        amount = event.value["amount"]
        if amount >= self.at_least:
            out.emit({"cents": amount * 100})
