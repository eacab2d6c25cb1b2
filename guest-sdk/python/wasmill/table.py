"""The global tables in a step's `tables`."""

from collections.abc import Iterator
from typing import Generic, TypeVar, cast

from ._columns import Reader, decode, from_stored, scan, to_bytes
from ._host import interface

V = TypeVar("V")


class Table(Generic[V]):
    """A global table, by the name of its source. Read it while a record or a timer is handled.

    A value is as `Event.value` has it, but a fraction that a `float` would round is a `Number`.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def get(self, key: str | bytes) -> V | None:
        """The row with this key, if there is one."""
        row = Reader(interface("tables").get(self.name, to_bytes(key)))
        return None if row[0] is None else cast(V, decode(row.kinds[0], row[0] or b"", from_stored))

    def scan(self, prefix: str | bytes = b"") -> Iterator[tuple[str, V]]:
        """The keys that begin with `prefix`, in order, and their values."""
        for key, kind, value in scan("tables", self.name, to_bytes(prefix)):
            yield key.decode(errors="replace"), decode(kind, value, from_stored)
