"""State for a process, a join, or an aggregate's `fold` and `subtract`. Values are stored as JSON.

It is private to the step and the partition. Prefer `KeyedCell` and `KeyedMap`, since a step with
any other state cannot change its number of partitions. Writes commit with the step's output, and
are undone if the record fails. A `Number` comes back as an `int` or a `float` where that loses no
digit, so pass what you get to `Number`.
"""

from collections.abc import Iterator
from typing import Generic, TypeVar, cast

from ._columns import from_stored, scan, to_bytes, to_json
from ._host import interface

V = TypeVar("V")


class Map(Generic[V]):
    """A named map, ordered by the bytes of its keys."""

    def __init__(self, name: str) -> None:
        self.name = name

    def get(self, key: str | bytes) -> V | None:
        """The value under `key`, if there is one."""
        stored = interface("state").get(self.name, to_bytes(key))
        return None if stored is None else cast(V, from_stored(stored))

    def put(self, key: str | bytes, value: V) -> None:
        """Sets the value under `key`."""
        interface("state").put(self.name, to_bytes(key), to_json(value))

    def delete(self, key: str | bytes) -> None:
        """Removes `key`, if it is there."""
        interface("state").delete(self.name, to_bytes(key))

    def scan(self, prefix: str | bytes = b"") -> Iterator[tuple[bytes, V]]:
        """The entries whose keys begin with `prefix`, in order."""
        entries = scan("state", self.name, to_bytes(prefix))
        return ((key, from_stored(value)) for key, _, value in entries)


class Cell(Generic[V]):
    """One named value for the whole partition."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._map = Map[V](name)

    def get(self) -> V | None:
        """The value, if it has been set."""
        return self._map.get(b"")

    def set(self, value: V) -> None:
        """Sets the value."""
        self._map.put(b"", value)

    def clear(self) -> None:
        """Removes the value."""
        self._map.delete(b"")


def _scoped(key: str | bytes, entry: str | bytes = b"") -> bytes:
    """As the host reads it: a zero byte is escaped, and two end the key."""
    return to_bytes(key).replace(b"\0", b"\0\xff") + b"\0\0" + to_bytes(entry)


class KeyedMap(Generic[V]):
    """An ordered map for each key.

    Give it the record's own key: its entries then move with that key to other partitions, and
    `wasmill query` and `wasmill erase` find them by it.
    """

    def __init__(self, name: str) -> None:
        self.name = f"key:{name}"
        self._map = Map[V](self.name)

    def get(self, key: str | bytes, entry: str | bytes) -> V | None:
        """The key's value under `entry`, if there is one."""
        return self._map.get(_scoped(key, entry))

    def put(self, key: str | bytes, entry: str | bytes, value: V) -> None:
        """Sets the key's value under `entry`."""
        self._map.put(_scoped(key, entry), value)

    def delete(self, key: str | bytes, entry: str | bytes) -> None:
        """Removes the key's `entry`, if it is there."""
        self._map.delete(_scoped(key, entry))

    def scan(self, key: str | bytes) -> Iterator[tuple[bytes, V]]:
        """All of the key's entries, in order."""
        prefix = _scoped(key)
        return ((stored[len(prefix) :], value) for stored, value in self._map.scan(prefix))


class KeyedCell(Generic[V]):
    """One value for each key. As for a `KeyedMap`, give it the record's own key."""

    def __init__(self, name: str) -> None:
        self._map = KeyedMap[V](name)
        self.name = self._map.name

    def get(self, key: str | bytes) -> V | None:
        """The key's value, if it has been set."""
        return self._map.get(key, b"")

    def set(self, key: str | bytes, value: V) -> None:
        """Sets the key's value."""
        self._map.put(key, b"", value)

    def clear(self, key: str | bytes) -> None:
        """Removes the key's value."""
        self._map.delete(key, b"")
