"""What a transform or a process emits."""

import struct
from typing import Any, Self

from ._columns import BYTES, JSON, NULL, SAME, TEXT, Writer, pack, to_bytes, to_json
from ._host import interface
from .event import Rows


class Emitted:
    def __init__(self, rows: Rows, branch_names: list[str]) -> None:
        self.rows = rows
        self.branch_names = branch_names
        self.origin = 0
        self.keys, self.values, self.headers = Writer(), Writer(), Writer()
        self.times: list[int] = []
        self.origins: list[int] = []
        self.branches = bytearray()

    def add(self, kind: int, value: bytes = b"") -> "Record":
        self.keys.add(SAME)
        self.values.add(kind, value)
        self.headers.add(SAME)
        self.times.append(self.rows.times[self.origin])
        self.origins.append(self.origin)
        self.branches.append(0)
        return Record(self, len(self.times) - 1)

    def finish(self) -> Any:
        columns = (column.finish() for column in (self.keys, self.values, self.headers))
        numbers = (pack("q", self.times), pack("I", self.origins), bytes(self.branches))
        return interface("types").Emitted(*columns, *numbers)


class Record:
    """A record that has been emitted. It starts as a copy of the input record."""

    def __init__(self, emitted: Emitted, row: int) -> None:
        self._emitted = emitted
        self._row = row

    def key(self, key: str | bytes) -> Self:
        """Gives it another key. The step must say `rekeys = true`."""
        self._emitted.keys.set(self._row, TEXT if isinstance(key, str) else BYTES, to_bytes(key))
        return self

    def timestamp(self, timestamp: int) -> Self:
        """Gives it another event time. For an earlier one, the step may need `retimes = true`."""
        self._emitted.times[self._row] = timestamp
        return self

    def header(self, name: str, value: str | bytes) -> Self:
        """Adds a header after those that it has."""
        emitted, row = self._emitted, self._row
        packed = emitted.headers.rows[row] or emitted.rows.headers[emitted.origins[row]] or b""
        for part in (name.encode(), to_bytes(value)):
            packed += struct.pack("<I", len(part)) + part
        emitted.headers.set(row, BYTES, packed)
        return self

    def branch(self, name: str) -> Self:
        """Sends it to one of the step's `outputs`, in place of the main output."""
        if name not in self._emitted.branch_names:
            raise ValueError(f"no branch `{name}`: add it to the step's `outputs`")
        self._emitted.branches[self._row] = self._emitted.branch_names.index(name) + 1
        return self


class Output:
    """Where a plugin puts its records: `out.emit(count).key(word)`."""

    def __init__(self, emitted: Emitted) -> None:
        self._emitted = emitted

    def keep(self) -> Record:
        """Emits the input record as it is."""
        return self._emitted.add(SAME)

    def emit(self, value: Any) -> Record:
        """Emits a record with this value, as JSON. Dataclasses become objects."""
        return self._emitted.add(JSON, to_json(value))

    def emit_text(self, text: str) -> Record:
        """Emits a record whose value is plain text."""
        return self._emitted.add(TEXT, text.encode())

    def emit_bytes(self, data: bytes) -> Record:
        """Emits a record whose value is raw bytes."""
        return self._emitted.add(BYTES, data)

    def emit_tombstone(self) -> Record:
        """Emits a record with no value."""
        return self._emitted.add(NULL)

    def has_branch(self, name: str) -> bool:
        """Whether the step lists this branch in its `outputs`."""
        return name in self._emitted.branch_names
