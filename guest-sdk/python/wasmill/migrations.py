"""How stored values go between state versions."""

from collections.abc import Callable
from typing import Any, Self

from .state import Cell, KeyedCell, KeyedMap, Map

Convert = Callable[[Any], Any]
State = Map[Any] | Cell[Any] | KeyedMap[Any] | KeyedCell[Any]


class Migrations:
    """Going up lets a plugin be deployed over older state; going down lets it be rolled back.

    Functions take and give values as JSON has them. Without `of`, they convert accumulators. Once
    a version is named in one direction, every value with no function for it stays as it is.
    """

    def __init__(self) -> None:
        # By direction, then version, then the name of a map or `None`.
        self.ups: dict[int, dict[str | None, Convert]] = {}
        self.downs: dict[int, dict[str | None, Convert]] = {}

    def up(self, version: int, convert: Convert, of: State | None = None) -> Self:
        """Converts the values of that state version to this one."""
        self.ups.setdefault(version, {})[of.name if of else None] = convert
        return self

    def down(self, version: int, convert: Convert, of: State | None = None) -> Self:
        """Converts values back to that state version."""
        self.downs.setdefault(version, {})[of.name if of else None] = convert
        return self

    def compatible_with(self, version: int) -> Self:
        """Names a state version in both directions, where nothing needs converting."""
        self.ups.setdefault(version, {})
        self.downs.setdefault(version, {})
        return self

    def check(self, has_accumulators: bool = True) -> None:
        """A value left as it is would be taken for one in the other layout."""
        ways = [*self.ups.values(), *self.downs.values()]
        if not has_accumulators and any(None in way for way in ways):
            raise ValueError(
                "a migration converts accumulators, which only an aggregate has; give it `of`"
            )
        for version in self.ups.keys() & self.downs.keys():
            for name in self.ups[version].keys() ^ self.downs[version].keys():
                what = f"the map `{name}`" if name else "accumulators"
                raise ValueError(
                    f"its migrations convert {what} only one way, for version {version}"
                )
