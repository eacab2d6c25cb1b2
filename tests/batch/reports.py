"""Pipelines with `sql`, `top`, extremes over tables and calendar windows, each beside its SQL."""

from dataclasses import dataclass
from random import Random

import operators as op
from expressions import Expressions
from model import ORIGIN, Edge, Pipeline, Settings, duration
from operators import Emit, Window
from pipelines import Picker
from values import local_bounds

ZONES = ["Europe/Berlin", "America/Sao_Paulo", "Asia/Kathmandu", "Pacific/Kiritimati"]


@dataclass(frozen=True)
class LocalWindow(Window):
    """`size` is not used."""

    length: str = "1d"
    zone: str = "UTC"
    offset: int = 0

    def settings(self) -> Settings:
        sized = {"type": "tumbling", "size": self.length, "timezone": self.zone}
        return sized | {"offset": duration(self.offset)}

    def members(self) -> str:
        bound = f"local_bound(t, '{self.length}', '{self.zone}', {self.offset}, "
        return f"SELECT own, k, t, v, {bound} 0) AS ws, {bound} 1) AS we FROM keyed"


def pick(random: Random) -> Pipeline:
    picker = ReportPicker(random)
    makers = [picker.of_stream] * 3 + [picker.of_table] * 2 + [picker.of_windows, picker.of_local]
    last = random.choice([*makers, picker.selected])(random.choice([0, 1, 1, 2]))
    if last not in picker.pipeline.sinks:
        picker.pipeline.sinks.append(last)
    return picker.pipeline


def _ours(expression: str, of: Edge) -> str:
    paths = {name: pointer[1:].replace("/", ".") for name, pointer in of.fields.items()}
    return expression.format_map({name: it or "record_value()" for name, it in paths.items()})


def _theirs(expression: str, of: Edge) -> str:
    paths = {name: pointer.replace("/", ".") for name, pointer in of.fields.items()}
    return expression.format_map({name: f"json_extract(v, '${it}')" for name, it in paths.items()})


class ReportPicker(Picker):
    def expressions(self, of: Edge) -> Expressions:
        texts = ["tag", "shop"] + ["user"] * (not self.pipeline.has_json_keys)
        numbers = [name for name in ["id"] if name in of.fields]
        return Expressions(self.random, numbers, [name for name in texts if name in of.fields])

    def selected(self, depth: int) -> Edge:
        """It keeps the fields, and adds two."""
        of = self.stream(depth - 1)
        make = self.expressions(of)
        where, added = make.condition(2), {"n": make.number(3), "text": make.text(3)}
        kept = {name: pointer for name, pointer in of.fields.items() if name != "items"}
        columns = {name: f"{{{name}}}" for name in kept} | added
        select = ", ".join(f"{it} AS {name}" for name, it in columns.items())
        pairs = [f"'{name}', value_at(v, '{pointer}')" for name, pointer in kept.items()]
        pairs += [f"'{name}', json_quote({_theirs(it, of)})" for name, it in added.items()]
        return op.transform(
            self.pipeline,
            of,
            "sql",
            {"select": _ours(select, of), "where": _ours(where, of)},
            v=f"object({', '.join(pairs)})",
            where=_theirs(where, of),
            fields={name: f"/{name}" for name in kept},
        )

    def with_id_first(self, of: Edge) -> Edge:
        """`top` breaks a key's ties by the values as they are spelled, and SQL has them sorted."""
        names = {"id": "a"} | {it: it for it in ("amount", "shop", "tag") if it in of.fields}
        picked = {new: of.fields[old] for old, new in names.items()}
        pairs = ", ".join(f"'{name}', value_at(v, '{it}')" for name, it in picked.items())
        select = _ours(", ".join(f"{{{old}}} AS {new}" for old, new in names.items()), of)
        fields = {old: f"/{new}" for old, new in names.items()}
        config = {"select": select}
        return op.transform(self.pipeline, of, "sql", config, v=f"object({pairs})", fields=fields)

    def columns(self, of: Edge) -> op.Logic:
        make, amount = self.expressions(of), f"value_at(v, '{of.fields['amount']}')"
        calls = ["count(*)", f"count({make.text(2)})", f"count(DISTINCT {make.text(2)})"]
        calls += [f"{name}({make.number(2)})" for name in ("sum", "min", "max")]
        calls = [
            f"{call} FILTER (WHERE {make.condition(1)})" if self.chance(0.3) else call
            for call in self.random.sample(calls, 3)
        ]
        select = ", ".join(f"{call} AS c{index}" for index, call in enumerate(calls))
        pairs = [f"'c{index}', json_quote({_theirs(it, of)})" for index, it in enumerate(calls)]
        where = make.condition(1) if self.chance(0.4) else None
        config = {"select": _ours(select + ", avg({amount}) AS mean", of)}
        return op.Logic(
            "sql",
            config | ({"where": _ours(where, of)} if where else {}),
            f"object({', '.join(pairs)}, 'mean', fold('mean', {amount}))",
            _theirs(where or "true", of),
        )

    def report(
        self, of: Edge, group_by: str | list[str] | None, window: Window | None, emit: Emit
    ) -> Edge:
        logic: op.Logic | str = self.random.choice(["min", "max"])
        if self.chance(0.45):
            logic = self.columns(of)
        elif self.chance(0.75) and not of.is_dense:
            if of.kind == "stream" and "id" in of.fields:
                of = self.with_id_first(of)
            n, amount = self.random.choice([1, 3, 10]), of.fields["amount"]
            has_json_keys = self.pipeline.has_json_keys and of.key == "user"
            fold = f"top({n}, {int(has_json_keys)}, own, v, value_at(v, '{amount}'))"
            logic = op.Logic("top", {"n": n, "field": amount or None}, fold)
        emit = "update" if emit == "close" and not window else emit
        return op.aggregate(self.pipeline, of, logic, group_by, window, emit)

    def group(self, of: Edge) -> str | list[str] | None:
        groups: list[str | list[str] | None] = [[], None]
        known = [name for name in ("shop", "tag") if name in of.fields]
        groups += [name for name in known if of.kind == "stream" or name not in of.nullable]
        return self.random.choice(groups)

    def of_stream(self, depth: int) -> Edge:
        of = self.selected(depth) if self.chance(0.3) else self.stream(depth)
        window = self.window(of) if self.chance(0.75) else None
        return self.report(of, self.group(of), window, self.emit())

    def of_table(self, depth: int) -> Edge:
        of = self.table(depth)
        if "amount" not in of.fields:
            return of
        return self.report(of, self.group(of), None, self.emit())

    def of_windows(self, depth: int) -> Edge:
        of = self.stream(depth, "shop")
        windows = op.aggregate(self.pipeline, of, "sum", None, self.window(of), self.emit())
        return self.report(windows, [], Window("input"), self.emit())

    def of_local(self, depth: int) -> Edge:
        """Its offset puts a bound into the input. The last records close no such window."""
        of, length = self.stream(depth), self.random.choice(["2h", "1d", "1w", "1mo"])
        zone = self.random.choice(ZONES)
        bound = ORIGIN + self.random.randrange(0, 30 * self.pipeline.unit, 1000)
        offset = bound - local_bounds(bound, length, zone, 0)[0]
        window = LocalWindow("tumbling", 0, 0, length, zone, offset)
        return self.report(of, self.group(of), window, self.random.choice(["update", "commit"]))
