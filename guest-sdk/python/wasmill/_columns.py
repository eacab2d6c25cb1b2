"""The packed columns of the WIT, and the JSON in them."""

import dataclasses
import json
import re
import struct
from collections.abc import Callable, Iterator
from itertools import accumulate
from types import SimpleNamespace
from typing import Any

from ._host import interface
from .number import Number

NULL, JSON, TEXT, BYTES, SAME = range(5)
_PAGE_ROWS = 64

# Begins a string that stands for a number. No valid text has a lone surrogate.
_MARK = "\udbff#"
_MARKED = re.compile(f'"{_MARK}([0-9.e-]+)"')


def _float_if_exact(numeral: str) -> float | Number:
    nearest = float(numeral)
    if (len(numeral) < 16 and "e" not in numeral.lower()) or repr(nearest) == numeral:
        return nearest
    exact = Number(numeral)
    return nearest if exact == Number(nearest) else exact


def _plain(value: Any) -> Any:
    if isinstance(value, Number):
        return _MARK + str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


_encoder = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_plain
)
_decoder = json.JSONDecoder()
_stored_decoder = json.JSONDecoder(parse_float=_float_if_exact)
_numeral_decoder = json.JSONDecoder(parse_float=str)


def to_json(value: Any) -> bytes:
    if type(value) is int or type(value) is Number:
        return str(value).encode()
    text = _encoder.encode(value)
    return (_MARKED.sub(lambda found: found[1], text) if _MARK in text else text).encode()


def from_json(data: bytes) -> Any:
    return _decoder.decode(data.decode())


def from_stored(data: bytes) -> Any:
    """A fraction that a `float` would round is a `Number`."""
    return _stored_decoder.decode(data.decode())


def with_numerals(data: bytes) -> Any:
    """A fraction stays text."""
    return _numeral_decoder.decode(data.decode())


def to_bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text


def unpack(code: str, data: bytes) -> tuple[int, ...]:
    return struct.unpack(f"<{len(data) // struct.calcsize(code)}{code}", data)


def pack(code: str, numbers: list[int]) -> bytes:
    return struct.pack(f"<{len(numbers)}{code}", *numbers)


class Reader:
    def __init__(self, column: Any) -> None:
        self.kinds: bytes = column.kinds
        self._data: bytes = column.data
        self._bounds = (0, *unpack("I", column.ends))

    def __len__(self) -> int:
        return len(self.kinds)

    def __getitem__(self, row: int) -> bytes | None:
        return self._data[self._bounds[row] : self._bounds[row + 1]] if self.kinds[row] else None


def decode(kind: int, data: bytes, parse: Callable[[bytes], Any] = from_json) -> Any:
    return parse(data) if kind == JSON else data.decode() if kind == TEXT else data


def scan(module: str, name: str, prefix: bytes) -> Iterator[tuple[bytes, int, bytes]]:
    """The key, the kind and the value of each entry of a cell or a table that begins so."""
    start, stem = prefix, prefix.rstrip(b"\xff")
    end = stem[:-1] + bytes([stem[-1] + 1]) if stem else None
    while True:
        keys, values = map(Reader, interface(module).scan(name, start, end, _PAGE_ROWS))
        if not len(keys):
            return
        for row in range(len(keys)):
            yield keys[row] or b"", values.kinds[row], values[row] or b""
        start = (keys[len(keys) - 1] or b"") + b"\0"


class Lists:
    """What is left of a packed call. It gives what the bindings would."""

    def __init__(self, data: bytes) -> None:
        self._data, self._end = data, 0

    def take(self) -> bytes:
        start = self._end + 4
        self._end = start + int.from_bytes(self._data[self._end : start], "little")
        return self._data[start : self._end]

    def column(self) -> SimpleNamespace:
        return SimpleNamespace(data=self.take(), ends=self.take(), kinds=self.take())

    def batch(self) -> SimpleNamespace:
        batch = SimpleNamespace(keys=self.column(), values=self.column(), headers=self.column())
        batch.times, batch.windows, batch.inputs = self.take(), self.take(), self.take()
        batch.fields = self.take(), self.take(), self.take()
        return batch


class Writer:
    def __init__(self) -> None:
        self.kinds = bytearray()
        self.rows: list[bytes] = []

    def add(self, kind: int, data: bytes = b"") -> None:
        self.kinds.append(kind)
        self.rows.append(data)

    def set(self, row: int, kind: int, data: bytes) -> None:
        self.kinds[row], self.rows[row] = kind, data

    def finish(self) -> Any:
        ends = pack("I", list(accumulate(map(len, self.rows))))
        return interface("types").Column(b"".join(self.rows), ends, bytes(self.kinds))
