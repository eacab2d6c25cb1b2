"""The WIT's exports, on top of the author's class."""

import functools
import inspect
import os
import traceback
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, ClassVar

from . import plugins
from ._columns import (
    BYTES,
    JSON,
    NULL,
    Lists,
    Reader,
    Writer,
    from_json,
    from_stored,
    to_json,
    unpack,
)
from ._host import interface
from .event import Event, Rows
from .number import Number
from .output import Emitted, Output
from .timers import Clocks, Timer, Timers

EMPTY, COPY, MERGE, FOLD, SUBTRACT, RESULT, KEEP, MOVE = range(8)
ABSENT = 0xFFFFFFFF
PLACES_MAX = 8


class Instance:
    op: str = ""
    plugin: Any = None
    is_unordered: bool = False
    fields: ClassVar[dict[str, int]] = {}
    setup: Any = None
    row: int | None = None


def check_export(op: str) -> None:
    """Runs as the component is built, so that the build fails."""
    Instance.op, base = op, getattr(plugins, op.title())
    if [issubclass(plugin, base) for plugin in plugins.exported] != [True]:
        raise SystemExit(f"mark one subclass of wasmill.{base.__name__} with @export")
    for name in ("apply", "process", "on_timer"):
        method = getattr(plugins.exported[0], name, None)
        kinds = (
            inspect.iscoroutinefunction,
            inspect.isgeneratorfunction,
            inspect.isasyncgenfunction,
        )
        # Its body would never run, and records would be lost without a word.
        if any(is_kind(method) for is_kind in kinds):
            raise SystemExit(f"`{name}` cannot be async or yield; it emits through `out`")


def describe(error: BaseException) -> str:
    """With the places outside the SDK, innermost first."""
    own = os.path.dirname(__file__) + "/"
    places = [
        # componentize-py mounts each folder of the path under a number.
        f"{frame.f_code.co_filename.split('/', 2)[-1]}:{line} in {frame.f_code.co_name}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_code.co_filename.startswith(own)
    ]
    where = ", from ".join(reversed(places[-PLACES_MAX:]))
    return f"{type(error).__name__}: {error}" + (f", at {where}" if where else "")


def failing(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(*arguments: Any) -> Any:
        Instance.row = None
        try:
            return method(*arguments)
        except BaseException as error:
            failure = interface("types").Failure(Instance.row, describe(error))
            raise interface("results").Err(failure) from None

    return call


def rows_of(batch: Any) -> Rows:
    return Rows(batch, Instance.setup.inputs, Instance.fields)


def declared(plugin: Any, name: str, default: Any) -> Any:
    """What an instance has under that name is its config, and no declaration."""
    return default if name in getattr(plugin, "__dict__", {}) else getattr(plugin, name)


class Lifecycle:
    def init(self, setup: Any) -> Any:
        try:
            plugin = plugins.exported[0](**from_json(setup.config.encode()))
            migrations = plugin.migrations()
            migrations.check(Instance.op == "aggregate")
            pointers = dict.fromkeys(map(str, declared(plugin, "declared_fields", list)()))
        except BaseException as error:
            raise interface("results").Err(describe(error)) from None
        Instance.plugin, Instance.setup = plugin, setup
        Instance.fields = {pointer: index for index, pointer in enumerate(pointers)}
        abilities = [
            name
            for name in ("merge", "subtract")
            if getattr(type(plugin), name, None) not in (None, getattr(plugins.Aggregate, name))
        ]
        Instance.is_unordered = Instance.op == "aggregate" and declared(plugin, "unordered", False)
        abilities += ["unordered"] if Instance.is_unordered else []
        abilities += ["packed"] if pointers else []
        versions = (sorted(migrations.ups), sorted(migrations.downs))
        return interface("types").Manifest(plugin.state_version, abilities, *versions)


class Transform:
    @failing
    def run(self, batch: Any) -> Any:
        rows = rows_of(batch)
        emitted = Emitted(rows, Instance.setup.outputs)
        out, apply = Output(emitted), Instance.plugin.apply
        for row in range(len(rows.times)):
            Instance.row = emitted.origin = row
            apply(Event(rows, row), out)
        return emitted.finish()


class Aggregate:
    @failing
    def run(self, batch: Any, slots: Any, plan: bytes) -> Any:
        plugin, rows, stored = Instance.plugin, rows_of(batch), Reader(slots.accumulators)
        results, kept = Writer(), Writer()

        def load(data: bytes | None) -> Any:
            return plugin.empty() if data is None else plugin.load(from_stored(data))

        accs = [load(stored[slot]) for slot in range(len(stored))]
        words = iter(unpack("I", plan))
        for operation, slot, argument in zip(words, words, words, strict=True):
            if operation in (FOLD, SUBTRACT):
                Instance.row = argument
                combine = plugin.fold if operation == FOLD else plugin.subtract
                accs[slot] = returned(combine(accs[slot], Event(rows, argument)), accs[slot])
            elif operation == RESULT:
                results.add(JSON, to_json(plugin.result(accs[slot])))
            elif operation == KEEP:
                Instance.row = None
                kept.add(BYTES, to_json(plugin.store(accs[slot])))
            elif operation == EMPTY:
                accs[slot] = plugin.empty()
            elif operation == COPY:
                accs[slot] = load(to_json(plugin.store(accs[argument])))
            elif operation == MOVE:
                accs[slot] = accs[argument]
            elif operation == MERGE:
                later = accs[argument]
                # It may go into other windows too, and `merge` may keep or change it.
                if Instance.is_unordered and not isinstance(later, (int, float, str, Number)):
                    later = load(to_json(plugin.store(later)))
                accs[slot] = returned(plugin.merge(accs[slot], later), accs[slot])
            else:
                raise ValueError(f"unknown plan operation {operation}")
        return interface("aggregate").Reply(results.finish(), kept.finish())


def returned(acc: Any, before: Any) -> Any:
    if acc is None and before is not None and Instance.plugin.empty() is not None:
        raise TypeError("`fold`, `merge` and `subtract` must return the accumulator")
    return acc


class Join:
    @failing
    def run(self, left: Any, right: Any, pairs: bytes) -> Any:
        sides, results, words = (rows_of(left), rows_of(right)), Writer(), iter(unpack("I", pairs))
        for number, pair in enumerate(zip(words, words, strict=True)):
            Instance.row = number
            events = zip(sides, pair, strict=True)
            value = Instance.plugin.join(
                *(None if row == ABSENT else Event(rows, row) for rows, row in events)
            )
            if value is None:
                results.add(NULL)
            else:
                results.add(JSON, to_json(value))
        return results.finish()


class Process:
    @failing
    def run(self, batch: Any, times: bytes, wall: int) -> Any:
        rows, clocks, taken = rows_of(batch), Clocks(wall), 0
        emitted = Emitted(rows, Instance.setup.outputs)
        timers, out = Timers(clocks), Output(emitted)
        for now in unpack("q", times):
            if max(clocks.earliest_set, 0) <= now:
                break
            clocks.event = now
            Instance.row = emitted.origin = taken
            Instance.plugin.process(Event(rows, taken), timers, out)
            taken += 1
        return interface("process").Progress(emitted.finish(), taken)

    @failing
    def fire(self, batch: Any, domain: Any, at: int, times: bytes, wall: int) -> Any:
        rows, clocks = rows_of(batch), Clocks(wall)
        emitted = Emitted(rows, Instance.setup.outputs)
        (clocks.event,), Instance.row = unpack("q", times), 0
        timer = Timer(rows.keys[0] or b"", at, domain.name.lower())
        Instance.plugin.on_timer(timer, Timers(clocks), Output(emitted))
        return emitted.finish()


class Packed:
    def fields(self) -> list[str]:
        return list(Instance.fields)

    def run(self, data: bytes) -> Any:
        lists, answer = Lists(data), getattr(interface("packed"), f"Answer_{Instance.op.title()}")
        batch = lists.batch()
        if Instance.op == "transform":
            return answer(Transform().run(batch))
        if Instance.op == "join":
            return answer(Join().run(batch, lists.batch(), lists.take()))
        if Instance.op == "process":
            progress = Process().run(batch, lists.take(), *unpack("q", lists.take()))
            return answer((progress.emitted, progress.taken))
        slots = SimpleNamespace(
            keys=lists.column(), windows=lists.take(), accumulators=lists.column()
        )
        reply = Aggregate().run(batch, slots, lists.take())
        return answer((reply.results, reply.kept))


class Migrate:
    @failing
    def run(self, stale: Any, source: int, target: int) -> Any:
        plugin, values, migrated = Instance.plugin, Reader(stale.values), Writer()
        migrations, is_up = plugin.migrations(), target == plugin.state_version
        convert = (migrations.ups[source] if is_up else migrations.downs[target]).get(stale.cell)
        if convert is None:
            return stale.values
        for row in range(len(values)):
            migrated.add(JSON, to_json(convert(from_stored(values[row] or b""))))
        return migrated.finish()
