"""Keeps the large payments, in cents."""

from dataclasses import dataclass

from wasmill import Event, Number, Output, Transform, export


@export
@dataclass
class Large(Transform):
    """Its fields are the step's `config`."""

    at_least: float | str

    def declared_fields(self) -> list[str]:
        return ["/amount"]

    def apply(self, event: Event, out: Output) -> None:
        amount = event.number("/amount")
        if amount >= Number(self.at_least):
            out.emit({"cents": amount * 100})
