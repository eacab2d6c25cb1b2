"""Each operator: what the pipeline file says, and the SQL that it must agree with.

The functions that the queries call are in `answer.py`.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

from model import (
    CLOSING,
    COLUMNS,
    STRAGGLING,
    Edge,
    Pipeline,
    Settings,
    Source,
    Step,
    duration,
)

JoinType = Literal["inner", "left", "outer"]
Emit = Literal["update", "commit", "close"]


@dataclass(frozen=True)
class Window:
    type: Literal["tumbling", "hopping", "sliding", "session", "input"]
    # For sessions, the gap.
    size: int = 0
    advance: int = 0

    def settings(self) -> Settings:
        return {
            "type": self.type,
            "gap" if self.type == "session" else "size": duration(self.size) if self.size else None,
            "advance": duration(self.advance) if self.type == "hopping" else None,
        }

    def members(self) -> str:
        """A query for each row of `keyed`, once for each window that it is in."""
        size, advance = self.size, self.advance or self.size
        match self.type:
            case "input":
                return f"SELECT own, {COLUMNS} FROM keyed"
            case "tumbling" | "hopping":
                hops = ", ".join(f"({hop})" for hop in range(size // advance + 1))
                return f"""
                    SELECT own, k, t, v, (t / {advance} - column1) * {advance} AS ws,
                        (t / {advance} - column1) * {advance} + {size} AS we
                    FROM keyed, (VALUES {hops})
                    WHERE t < (t / {advance} - column1) * {advance} + {size}"""
            case "sliding":
                return f"""
                    SELECT own, k, t, v, start AS ws, start + {size} AS we
                    FROM keyed JOIN (
                        SELECT k, t - {size} AS start FROM keyed UNION SELECT k, t + 1 FROM keyed
                    ) USING (k)
                    WHERE t BETWEEN start AND start + {size}"""
            case "session":
                return f"""
                    SELECT own, k, t, v, min(t) OVER session AS ws, max(t) OVER session AS we
                    FROM (
                        SELECT *, total(begins) OVER (PARTITION BY k ORDER BY t) AS number
                        FROM (
                            SELECT *, t - lag(t) OVER (PARTITION BY k ORDER BY t) > {size} AS begins
                            FROM keyed))
                    WINDOW session AS (PARTITION BY k, number)"""


@dataclass(frozen=True)
class Logic:
    """A built-in aggregate. Its SQL reads a row's value `v`, and `own`, its key before grouping."""

    builtin: str
    config: Settings | None
    fold: str
    where: str = "true"


def read(pipeline: Pipeline, source: Source) -> Edge:
    records = f"records WHERE source = '{source.name}'"
    fields = {name: f"/{name}" for name in ("id", "user", "shop", "tag", "amount")}
    nullable = {"amount"} if source.amounts == "untidy" else set()
    nullable |= {"user", "shop"} if source.has_nulls else set()

    def as_of(k: str, t: str) -> str:
        since = "0" if source.is_dump else "records.t"
        return f"""(
            SELECT records.v FROM {records} AND records.k = {k} AND {since} <= {t}
            ORDER BY records.t DESC, position DESC LIMIT 1)"""

    if source.kind == "stream":
        fields["items"] = "/items"
        query = f"SELECT k, t, v, NULL, NULL FROM {records}"
    else:
        # Within a partition the last write wins, unless the table is versioned.
        last = "t DESC" if source.is_versioned else "position DESC"
        query = f"""
            SELECT k, t, v, NULL, NULL FROM (
                SELECT *, row_number() OVER (PARTITION BY k ORDER BY t DESC) AS newest FROM (
                    SELECT *, row_number() OVER (PARTITION BY k, part ORDER BY {last}) AS last
                    FROM {records})
                WHERE last = 1)
            WHERE newest = 1 AND v IS NOT NULL"""
    edge = Edge(
        source.name,
        source.kind,
        query,
        source.key,
        fields,
        frozenset(nullable),
        source.disorder,
        source.has_stragglers,
        as_of=as_of,
    )
    pipeline.sources.append(source)
    pipeline.edges.append(edge)
    return edge


def _at(table: Edge, k: str, t: str) -> str:
    assert table.as_of
    return table.as_of(k, t)


def _name(pipeline: Pipeline, stem: str) -> str:
    return f"{stem}{len(pipeline.steps) + 1}"


def _add(pipeline: Pipeline, step: Step, edge: Edge) -> Edge:
    pipeline.steps.append(step)
    pipeline.edges.append(edge)
    if step.settings["op"] != "transform":
        pipeline.sinks.append(edge)
    return edge


def transform(
    pipeline: Pipeline,
    of: Edge,
    builtin: str,
    config: Settings,
    k: str = "k",
    v: str = "v",
    where: str = "true",
    **changes: Any,
) -> Edge:
    name = _name(pipeline, builtin)
    kind = "table" if of.kind == "table" else None
    settings = {"op": "transform", "input": of.name, "kind": kind, "builtin": builtin}
    query = f"SELECT {k}, t, {v}, ws, we FROM {of.table} WHERE {where}"

    def as_of(key: str, t: str) -> str:
        """A table's rows are given only the keys that they have in SQL already."""
        return f"(SELECT {v} FROM (SELECT {_at(of, key, t)} AS v) WHERE iif(v NOTNULL, {where}, 0))"

    edge = replace(of, name=name, query=query, as_of=as_of, **changes)
    return _add(pipeline, Step(name, settings | {"config": config}, [of]), edge)


def filter_by_tag(pipeline: Pipeline, of: Edge) -> Edge:
    tag = of.fields["tag"]
    config = {"field": tag, "equals": "a"}
    return transform(pipeline, of, "filter", config, where=f"key_at(v, '{tag}') = 'a'")


def filter_by_amount(pipeline: Pipeline, of: Edge, least: int) -> Edge:
    amount = of.fields["amount"]
    config = {"field": amount or None, "at_least": least}
    return transform(pipeline, of, "filter", config, where=f"at_least(v, '{amount}', {least})")


def rekey(pipeline: Pipeline, of: Edge, field: str) -> Edge:
    pointer, key = of.fields[field], None if field == "id" else field
    k = f"key_at(v, '{pointer}')"
    return transform(pipeline, of, "rekey", {"field": pointer}, k=k, key=key)


def pick(pipeline: Pipeline, of: Edge) -> Edge:
    picked = {name: pointer for name, pointer in of.fields.items() if name != "items"}
    pairs = ", ".join(f"'{name}', value_at(v, '{pointer}')" for name, pointer in picked.items())
    fields = {name: f"/{name}" for name in picked}
    return transform(pipeline, of, "pick", {"fields": picked}, v=f"object({pairs})", fields=fields)


def extract_amount(pipeline: Pipeline, of: Edge) -> Edge:
    """Records may then be equal, so it is not for stragglers, which are known by their values."""
    amount = of.fields["amount"]
    v = f"value_at(v, '{amount}')"
    return transform(pipeline, of, "extract", {"field": amount}, v=v, fields={"amount": ""})


def flatten(pipeline: Pipeline, of: Edge) -> Edge:
    name, items = _name(pipeline, "flatten"), of.fields["items"]
    settings = {"op": "transform", "input": of.name, "builtin": "flatten"}
    item = f"value_at(v, '{items}/' || column1)"
    query = f"""
        SELECT k, t, {item}, ws, we FROM {of.table}, (VALUES (0), (1), (2))
        WHERE {item} IS NOT NULL"""
    fields = {field: f"/{field}" for field in ("id", "user", "shop", "tag", "amount")}
    edge = replace(of, name=name, query=query, fields=fields)
    return _add(pipeline, Step(name, settings | {"config": {"field": items}}, [of]), edge)


def route(pipeline: Pipeline, of: Edge) -> tuple[Edge, Edge]:
    """Gives the branch `a` and the main output."""
    tag = of.fields["tag"]
    rest = transform(pipeline, of, "route", {"field": tag}, where=f"key_at(v, '{tag}') != 'a'")
    pipeline.steps[-1].settings["outputs"] = ["a"]
    query = f"SELECT * FROM {of.table} WHERE key_at(v, '{tag}') = 'a'"
    pipeline.edges.append(replace(rest, name=f"{rest.name}.a", query=query))
    return pipeline.edges[-1], rest


def merge(pipeline: Pipeline, a: Edge, b: Edge) -> Edge:
    name = _name(pipeline, "merge")
    edge = replace(
        a,
        name=name,
        query=f"SELECT * FROM {a.table} UNION ALL SELECT * FROM {b.table}",
        key=a.key if a.key == b.key else None,
        fields=dict(item for item in a.fields.items() if item in b.fields.items()),
        nullable=a.nullable | b.nullable,
        disorder=max(a.disorder, b.disorder),
        has_stragglers=a.has_stragglers or b.has_stragglers,
        is_dense=a.is_dense or b.is_dense,
    )
    settings = {"op": "transform", "input": [a.name, b.name], "builtin": "pass"}
    return _add(pipeline, Step(name, settings, [a, b]), edge)


def dedupe(pipeline: Pipeline, of: Edge) -> Edge:
    """For a stream in which only copies of one record share a key."""
    name = _name(pipeline, "dedupe")
    settings = {"op": "process", "input": of.name, "plugin": "../dedupe.wasm"}
    edge = replace(of, name=name, query=f"SELECT DISTINCT * FROM {of.table}")
    return _add(pipeline, Step(name, settings | {"config": {"within": "30m"}}, [of]), edge)


def _is_late(step: str, of: Edge) -> str:
    """Whether a straggler is late depends on how partitions interleave, so the run decides. It must
    then be a dead letter, and be in none of the step's results."""
    letters = f"SELECT v FROM letters WHERE step = '{step}'"
    return f"(t = {STRAGGLING} AND v IN ({letters}))" if of.has_stragglers else "false"


def _wait_for_close(pipeline: Pipeline, step: Step) -> None:
    """Writes `grace` in the step and those before it, and so nowhere that has a default."""
    if step.grace:
        step.settings["window"]["grace"] = step.grace
    names = {edge.name.split(".")[0] for edge in step.inputs}
    for earlier in pipeline.steps:
        if earlier.name in names:
            _wait_for_close(pipeline, earlier)


def aggregate(
    pipeline: Pipeline,
    of: Edge,
    logic: Logic | str,
    group_by: str | list[str] | None = None,
    window: Window | None = None,
    emit: Emit = "update",
) -> Edge:
    if isinstance(logic, str):
        amount = of.fields.get("amount", "")
        config = {"field": amount} if amount and logic != "count" else None
        logic = Logic(logic, config, f"fold('{logic}', value_at(v, '{amount}'))")
    builtin, fold, name = logic.builtin, logic.fold, _name(pipeline, logic.builtin)
    pointers: str | list[str] | None
    if group_by is None:
        pointers, k, key = None, "k", of.key
    elif isinstance(group_by, str):
        pointers = of.fields[group_by]
        # Its keys are text, which cannot be joined to a source's JSON keys.
        k, key = f"key_at(v, '{pointers}')", None if pipeline.has_json_keys else group_by
    else:
        pointers = [of.fields[field] for field in group_by]
        k, key = f"array_at(v, '{' '.join(pointers)}')", None
    is_late = _is_late(name, of) if window else "false"
    whole = "SELECT own, k, t, v, NULL AS ws, NULL AS we FROM keyed"
    members = window.members() if window else whole
    query = f"""
        WITH keyed AS (
            SELECT k AS own, {k} AS k, t, v, ws, we FROM {of.table}
            WHERE {k} IS NOT NULL AND NOT {is_late} AND ({logic.where}))
        SELECT k, max(t), {fold}, ws, we FROM ({members}) GROUP BY k, ws, we
        HAVING {f"max(t) < {CLOSING}" if emit == "close" else "true"}"""

    def as_of(wanted: str, t: str) -> str:
        rows = f"SELECT k, v FROM {of.table} AS {name} WHERE {name}.t <= {t}"
        if of.kind == "table":
            keys = f"(SELECT DISTINCT k FROM records) AS {name}"
            rows = f"SELECT {name}.k, {_at(of, f'{name}.k', t)} AS v FROM {keys}"
        return f"""(
            SELECT {fold} FROM ({rows}) WHERE v IS NOT NULL AND {k} = {wanted} GROUP BY NULL)"""

    settings = {
        "op": "aggregate",
        "input": of.name,
        "builtin": builtin,
        "config": logic.config,
        "group_by": pointers,
        "window": window and window.settings(),
        "emit": None if emit == "update" else emit,
    }
    letters = f"SELECT v FROM {of.table} WHERE ({k} IS NULL OR {is_late}) AND ({logic.where})"
    step = Step(name, settings, [of], letters, duration(of.disorder) if window else None)
    if emit == "close":
        _wait_for_close(pipeline, step)
    edge = Edge(
        name,
        "stream" if emit == "close" else "table",
        query,
        key,
        # A mean is rounded, so nothing more is made of it.
        {} if builtin == "mean" else {"amount": ""},
        of.nullable & {"amount"} if builtin in ("min", "max") else frozenset(),
        has_windows=window is not None,
        has_empty_groups=of.kind == "table" and builtin not in ("min", "max"),
        as_of=as_of,
    )
    return _add(pipeline, step, edge)


def _join(
    pipeline: Pipeline,
    stem: str,
    sides: tuple[Edge, Edge],
    type: JoinType,
    settings: Settings,
    query: str,
    **changes: Any,
) -> Edge:
    name, (left, right) = _name(pipeline, stem), sides
    # A pointer into a side that is null would make a bad record.
    taken = {} if type == "outer" else dict.fromkeys(left.fields, 0)
    if type == "inner":
        taken |= {field: 1 for field in right.fields if field in ("amount", "tag")}
    fields = {
        field: ("/left", "/right")[side] + sides[side].fields[field]
        for field, side in taken.items()
        if field != "items"
    }
    nullable = frozenset(field for field, side in taken.items() if field in sides[side].nullable)
    common = {"op": "join", "left": left.name, "right": right.name, "builtin": "pair"}
    letters = " UNION ALL ".join(
        f"SELECT v FROM {side.table} WHERE {_is_late(name, side)}" for side in sides
    )
    typed = {"type": None if type == "inner" else type}
    query = f"""
        WITH l AS (SELECT * FROM {left.table} WHERE NOT {_is_late(name, left)}),
            r AS (SELECT * FROM {right.table} WHERE NOT {_is_late(name, right)})
        {query}"""
    edge = replace(left, name=name, query=query, fields=fields, nullable=nullable, **changes)
    return _add(pipeline, Step(name, common | typed | settings, list(sides), letters), edge)


def _pairs(type: JoinType, on: str, windows: bool, is_closed: str = "true") -> str:
    """`is_closed` says which rows with no partner have stopped waiting for one."""

    def row(side: str, t: str, v: str) -> str:
        return f"{side}.k, {t}, {v}, " + (f"{side}.ws, {side}.we" if windows else "NULL, NULL")

    def alone(side: str, other: str, v: str) -> str:
        return f"""
            SELECT {row(side, "t", v)} FROM {side}
            WHERE {is_closed} AND NOT EXISTS (SELECT * FROM {other} WHERE {on})"""

    parts = [
        f"SELECT {row('l', 'max(l.t, r.t)', 'pair(l.v, r.v)')} FROM l JOIN r ON {on}",
        alone("l", "r", "pair(v, NULL)"),
        alone("r", "l", "pair(NULL, v)"),
    ]
    return " UNION ALL ".join(parts[: 1 + ("inner", "left", "outer").index(type)])


def join_streams(
    pipeline: Pipeline, left: Edge, right: Edge, type: JoinType, before: int, after: int
) -> Edge:
    reach = {"before": duration(before), "after": duration(after)}
    window = {"within": duration(after)} if before == after else reach
    on = f"l.k = r.k AND r.t BETWEEN l.t - {before} AND l.t + {after}"
    edge = _join(
        pipeline,
        "streams",
        (left, right),
        type,
        {"window": window},
        _pairs(type, on, False, f"(k IS NULL OR t < {CLOSING})"),
        disorder=0,
        has_stragglers=left.has_stragglers or right.has_stragglers,
        has_windows=False,
        is_dense=True,
    )
    pipeline.steps[-1].grace = duration(max(left.disorder, right.disorder))
    _wait_for_close(pipeline, pipeline.steps[-1])
    return edge


def join_windows(pipeline: Pipeline, left: Edge, right: Edge, type: JoinType) -> Edge:
    """Window by window: both are tables, or both are streams of closed windows."""
    query = _pairs(type, "l.k = r.k AND l.ws = r.ws AND l.we = r.we", True)
    edge = _join(pipeline, "windows", (left, right), type, {"window": {"type": "input"}}, query)
    pipeline.steps[-1].grace = "0s"
    if left.kind == "stream":
        _wait_for_close(pipeline, pipeline.steps[-1])
    return edge


def _looked_for(left: Edge, on: str | None) -> tuple[str | None, str]:
    pointer = on and left.fields[on]
    return pointer, f"key_at(l.v, '{pointer}')" if on else "l.k"


def join_tables(
    pipeline: Pipeline, left: Edge, right: Edge, type: JoinType, on: str | None = None
) -> Edge:
    pointer, k = _looked_for(left, on)
    query = _pairs(type, f"{k} = r.k", False)
    stem = "foreign" if on else "tables"
    own = _name(pipeline, stem)

    def as_of(key: str, t: str) -> str:
        referred_to = f"key_at({own}.v, '{pointer}')" if on else key
        is_kept = {"inner": "v NOTNULL AND r NOTNULL", "left": "v NOTNULL"}.get(type)
        return f"""(
            SELECT pair(v, r) FROM (
                SELECT v, {_at(right, referred_to, t)} AS r
                FROM (SELECT {_at(left, key, t)} AS v LIMIT 1) AS {own} LIMIT 1)
            WHERE {is_kept or "coalesce(v, r) NOTNULL"})"""

    return _join(pipeline, stem, (left, right), type, {"on": pointer}, query, as_of=as_of)


def look_up(
    pipeline: Pipeline, left: Edge, right: Edge, type: JoinType, on: str | None, grace: int
) -> Edge:
    pointer, k = _looked_for(left, on)
    if right.kind == "global":
        found = "SELECT v FROM r WHERE r.k = wanted"
    else:
        found = _at(right, "asking.wanted", "asking.t")
    query = f""",
        asking AS MATERIALIZED (SELECT *, {k} AS wanted FROM l),
        answered AS MATERIALIZED (SELECT *, ({found}) AS found FROM asking)
        SELECT k, t, pair(v, found), ws, we FROM answered
        WHERE {"found IS NOT NULL" if type == "inner" else "true"}
            AND {f"t < {CLOSING}" if grace else "true"}"""
    settings = {"on": pointer, "grace": duration(grace) if grace else None}
    return _join(pipeline, "lookup", (left, right), type, settings, query)
