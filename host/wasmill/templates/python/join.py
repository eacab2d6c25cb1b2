"""Gives each payment its user's country."""

from dataclasses import dataclass

from wasmill import Event, Join, Number, export


@dataclass
class Located:
    amount: Number
    country: str | None


@export
@dataclass
class Locate(Join):
    """Its fields are the step's `config`."""

    def declared_fields(self) -> list[str]:
        return ["/amount"]

    def join(self, left: Event | None, right: Event | None) -> Located | None:
        if left is None:
            return None
        return Located(left.number("/amount"), right.value["country"] if right else None)
