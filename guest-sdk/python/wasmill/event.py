"""Input records."""

import struct
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from ._columns import Reader, decode, from_json, unpack, with_numerals
from ._host import interface, modules
from .number import Number

_NULL_LENGTH = 0xFFFFFFFF
_WHOLE = 1


class Window(NamedTuple):
    """Bounds in epoch milliseconds."""

    start: int
    end: int


class Rows:
    def __init__(self, batch: Any, inputs: list[str], declared: dict[str, int]) -> None:
        self.keys = Reader(batch.keys)
        self.values = Reader(batch.values)
        self.headers = Reader(batch.headers)
        self.times = unpack("q", batch.times)
        self.windows = unpack("q", batch.windows)
        self.inputs: bytes = batch.inputs
        self.input_names = inputs
        kinds, places, numbers = getattr(batch, "fields", (b"", b"", b""))
        self.declared = declared if kinds else {}
        self.field_kinds: bytes = kinds
        self.places, self.numbers = unpack("I", places), unpack("q", numbers)

    @cached_property
    def input_keys(self) -> Reader:
        return Reader(interface("grouping").input_keys()) if "grouping" in modules else self.keys


class Event:
    """One input record. Nothing in it is decoded until asked for."""

    __slots__ = ("_row", "_rows")

    def __init__(self, rows: Rows, row: int) -> None:
        self._rows = rows
        self._row = row

    @property
    def value(self) -> Any:
        """Parsed JSON, a `str` or `bytes`, by the source's format. A tombstone is an error.

        Fractions in it are floats. Read an amount with `number`.
        """
        data, kind = self.value_bytes, self._rows.values.kinds[self._row]
        if data is None:
            raise ValueError("the record is a tombstone")
        return decode(kind, data)

    def field(self, pointer: str) -> Any:
        """A JSON value's part at a pointer such as `/card/country`. Inside a null it is `None`."""
        if self.is_tombstone:
            raise ValueError("the record is a tombstone")
        return self._find(pointer, from_json)

    def number(self, pointer: str = "") -> Number:
        """The exact number at a JSON pointer such as `/amount`. It may be in a string."""
        if (number := self.optional_number(pointer)) is None:
            raise ValueError(f"{pointer or 'the value'} is null or empty")
        return number

    def optional_number(self, pointer: str = "") -> Number | None:
        """As `number`, but `None` for a tombstone, a null or an empty string.

        A field that is absent is still an error, since its name may be misspelt.
        """
        found = self._find(pointer, with_numerals)
        return None if found is None or found == "" else Number(found)

    def _find(self, pointer: str, parse: Callable[[bytes], Any]) -> Any:
        rows = self._rows
        if (index := rows.declared.get(pointer)) is not None:
            item = self._row * len(rows.declared) + index
            if (kind := rows.field_kinds[item]) == _WHOLE:
                return rows.numbers[item]
            if kind:
                start, end = rows.places[item * 2 : item * 2 + 2]
                return parse((self.value_bytes or b"")[start:end])
        before, *tokens = pointer.split("/")
        if before:
            raise ValueError(f'a JSON pointer starts with a slash: write "/{pointer}"')
        data = self.value_bytes
        found = parse(data) if data else None
        for token in tokens:
            name = token.replace("~1", "/").replace("~0", "~")
            if isinstance(found, dict) and name in found:
                found = found[name]
            elif isinstance(found, list) and name.isdecimal() and int(name) < len(found):
                found = found[int(name)]
            elif found is not None:
                raise ValueError(f"there is no {pointer} in the value")
        return found

    @property
    def value_bytes(self) -> bytes | None:
        """The value as it came."""
        return self._rows.values[self._row]

    @property
    def is_tombstone(self) -> bool:
        """Whether it has no value at all. JSON's `null` is a value."""
        return not self._rows.values.kinds[self._row]

    @property
    def key(self) -> str:
        """The key as text. It is an error if there is none."""
        if (key := self.key_bytes) is None:
            raise ValueError("the record has no key")
        return key.decode()

    @property
    def key_bytes(self) -> bytes | None:
        """The key as it came."""
        return self._rows.keys[self._row]

    @property
    def input_key(self) -> str:
        """In an aggregate with `group_by`, the key that it had before. Elsewhere it is `key`."""
        if (key := self.input_key_bytes) is None:
            raise ValueError("the record had no key")
        return key.decode()

    @property
    def input_key_bytes(self) -> bytes | None:
        """The same as it came."""
        return self._rows.input_keys[self._row]

    @property
    def timestamp(self) -> int:
        """Event time, in epoch milliseconds."""
        return self._rows.times[self._row]

    @property
    def window(self) -> Window | None:
        """The window that it belongs to, if any."""
        bounds = self._rows.windows[self._row * 2 : self._row * 2 + 2]
        return Window(*bounds) if bounds else None

    @property
    def input(self) -> str:
        """Which of the step's inputs it came from, as the pipeline file names it."""
        return self._rows.input_names[self._rows.inputs[self._row]]

    @property
    def seed(self) -> int:
        """64 random bits that are the same whenever this record is replayed."""
        parts = (self.key_bytes or b"", self.value_bytes or b"", struct.pack("<q", self.timestamp))
        # FNV-1a, then SplitMix64's finish, as in the other SDKs.
        mask, seed = (1 << 64) - 1, 0xCBF29CE484222325
        for byte in b"".join(parts):
            seed = (seed ^ byte) * 0x100000001B3 & mask
        seed = (seed ^ seed >> 30) * 0xBF58476D1CE4E5B9 & mask
        seed = (seed ^ seed >> 27) * 0x94D049BB133111EB & mask
        return seed ^ seed >> 31

    @property
    def headers(self) -> list[tuple[str, bytes | None]]:
        """Names and values, in order. A name may repeat."""
        packed, offset = self._rows.headers[self._row] or b"", 0
        parts: list[bytes | None] = []
        while offset < len(packed):
            (length,) = struct.unpack_from("<I", packed, offset)
            start = offset + 4
            offset = start if length == _NULL_LENGTH else start + length
            parts.append(None if length == _NULL_LENGTH else packed[start:offset])
        names = [(name or b"").decode() for name in parts[::2]]
        return list(zip(names, parts[1::2], strict=True))

    def header(self, name: str) -> bytes | None:
        """The value of the last header with this name."""
        return dict(self.headers).get(name)
