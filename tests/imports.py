"""Fails if any modules of a crate import each other in a circle.

It compares the modules of each folder, each with all that is inside it. A name that comes through a
re-export counts for the module that defines it. A module may use what its parent defines.
"""

import graphlib
import itertools
import re
import sys
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]

NOISE = re.compile(r'//[^\n]*|r#".*?"#|\'"\'|"(?:\\.|[^"\\])*"', re.DOTALL)
USE = re.compile(r"\buse\s+([^;<]+);")
INLINE_PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")
DEFINITION = re.compile(
    r"^(?:pub\S* )?(?:struct|enum|trait|fn|const|static|type) (\w+)|^words!\((?:#\S+ )?(\w+)", re.M
)


def paths_in(tree: str) -> Iterator[Module]:
    """The paths that one `use` names."""
    outer: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"\w+|[{},*]", re.sub(r"\s+as\s+\w+", "", tree) + ","):
        if token == "{":
            outer.append(outer[-1] + path)
            path = ()
        elif token in ",}":
            if path:
                yield outer[-1] + path
            path = ()
            if token == "}":
                outer.pop()
        else:
            path += (token,)


class Crate:
    def __init__(self, source: Path) -> None:
        self.texts: dict[Module, str] = {}
        for file in source.rglob("*.rs"):
            module = file.relative_to(source).with_suffix("").parts
            is_folder = module[-1] == "mod" or module in [("lib",), ("main",)]
            self.texts[module[:-1] if is_folder else module] = NOISE.sub("", file.read_text())
        self.uses = {
            it: [p for use in USE.findall(text) for p in paths_in(use)]
            for it, text in self.texts.items()
        }
        self.names = {
            it: {a or b for a, b in DEFINITION.findall(text)} for it, text in self.texts.items()
        }

    def home(
        self, module: Module, path: Module, seen: frozenset[tuple[Module, str]] = frozenset()
    ) -> Module | None:
        """The module that defines what `path` names in `module`, if it is in this crate."""
        if not path or path[0] == "*" or path[0] in self.names[module]:
            return module
        first, rest = path[0], path[1:]
        inner = {"crate": (), "super": module[:-1], "self": module}.get(first, (*module, first))
        if inner in self.texts:
            return self.home(inner, rest, seen)
        if (module, first) in seen:
            return None
        candidates = (use[:-1] + path for use in self.uses[module] if use[-1] in (first, "*"))
        homes = (self.home(module, it, seen | {(module, first)}) for it in candidates)
        return next((home for home in homes if home is not None), None)

    def imports(self, module: Module) -> Iterator[tuple[Module, str]]:
        text = USE.sub("", self.texts[module])
        paths = self.uses[module] + [tuple(it.split("::")) for it in INLINE_PATH.findall(text)]
        for glob in [it for it in paths if it[-1] == "*"]:
            paths += [
                (*glob[:-1], word)
                for word in set(re.findall(r"\b[A-Z]\w+", text)) - self.names[module]
            ]
        for path in paths:
            if (home := self.home(module, path)) is not None:
                yield home, path[-1]

    def circles(self) -> Iterator[str]:
        graph: dict[Module, dict[Module, str]] = {}
        for module in sorted(self.texts):
            for home, name in self.imports(module):
                pairs = enumerate(zip(module, home, strict=False), 1)
                forks = [depth for depth, (own, other) in pairs if own != other]
                if forks:
                    graph.setdefault(module[: forks[0]], {})[home[: forks[0]]] = (
                        f"{'/'.join(module)} uses {name}"
                    )
        while True:
            try:
                graphlib.TopologicalSorter(graph).prepare()
                return
            except graphlib.CycleError as error:
                ring = error.args[1][::-1]
                yield ", ".join(graph[user].pop(used) for user, used in itertools.pairwise(ring))


def main() -> int:
    sources = sorted(Path(__file__).parent.parent.glob("host/*/src"))
    found = [
        f"{source.parent.name}: {circle}"
        for source in sources
        for circle in Crate(source).circles()
    ]
    for circle in found:
        print(circle, file=sys.stderr)
    return 1 if found or not sources else 0


if __name__ == "__main__":
    sys.exit(main())
