"""The modules that componentize-py generates from the WIT. They exist only inside a component."""

from typing import Any

# By interface. The entry module fills it in with those that the op may use.
modules: dict[str, Any] = {}


def interface(name: str) -> Any:
    if name not in modules:
        raise RuntimeError(f"`{name}` is not available to this op, nor outside `wasmill`")
    return modules[name]
