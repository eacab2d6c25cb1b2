"""tests/plugins/members, in Python."""

from dataclasses import dataclass

from wasmill import Aggregate, Event, Table, export

NAMES = Table[str]("names")


@export
@dataclass
class Members(Aggregate):
    named: bool = False

    def empty(self):
        return []

    def fold(self, members, event: Event):
        key = "?" if event.input_key_bytes is None else event.input_key
        return sorted([*members, (self.named and NAMES.get(key)) or key])
