"""Picks a pipeline whose final results do not depend on how its input interleaves."""

from random import Random
from typing import Any

import operators as op
from model import Edge, Kind, Pipeline, Source
from operators import Emit, JoinType, Window


def pick(random: Random) -> Pipeline:
    picker = Picker(random)
    last = random.choice(
        [picker.stream_aggregate] * 4
        + [picker.table_aggregate, picker.looked_up] * 2
        + [picker.stream, picker.table, picker.windows_joined, picker.windows_regrouped]
    )(random.choice([1, 1, 2, 2, 3]))
    if last not in picker.pipeline.sinks:
        picker.pipeline.sinks.append(last)
    return picker.pipeline


class Picker:
    """Each method adds an edge, with up to `depth` levels of steps before its own."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self.pipeline = Pipeline(random.choice([10_000, 10_000, 360_000]), self.chance(0.15))
        # Topics with one count of partitions may be joined in place, which is a path of its own.
        self.usual_partitions = random.choice([1, 2, 3, 4])
        # Whether the edges that are being added make a table for a lookup.
        self.is_sorting = False

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def span(self) -> int:
        return self.pipeline.unit * self.random.choice([1, 2, 4]) // 2

    def source(self, kind: Kind, key: str, **fixed: Any) -> Source:
        choice = self.random.choice
        has_json_keys = self.pipeline.has_json_keys and key == "user"
        keys_from = ["record", "record", "pointer"] + ["step"] * (kind == "table")
        habits: dict[str, Any] = {
            "key_from": "record" if self.pipeline.has_json_keys else choice(keys_from),
            "partitions": self.usual_partitions if self.chance(0.7) else choice([1, 2, 3, 5]),
            "partitioner": choice(["java", "java", "librdkafka", "mixed", "java, then both"]),
            "amounts": choice(["whole", "whole", "cents", "cents", "large", "untidy"]),
            "has_time_pointer": self.chance(0.4),
        }
        if self.is_sorting:
            habits |= {"is_looked_up": True, "is_sorted": True}
        name = f"{kind}-{len(self.pipeline.sources) + 1}"
        return Source(name, kind, key, has_json_keys=has_json_keys, **habits | fixed)

    def stream_source(self, key: str) -> Edge:
        source = self.source(
            "stream",
            key,
            disorder=self.random.choice([0, self.pipeline.unit // 5, self.pipeline.unit * 2]),
            has_nulls=self.chance(0.4),
            has_stragglers=self.chance(0.4) and not self.is_sorting,
            has_duplicates=self.chance(0.08),
        )
        edge = op.read(self.pipeline, source)
        if source.has_duplicates:
            once = op.dedupe(self.pipeline, op.rekey(self.pipeline, edge, "id"))
            return op.rekey(self.pipeline, once, key)
        return edge

    def table_source(self, kind: Kind, key: str, **fixed: Any) -> Edge:
        source = self.source(kind, key, has_deletes=self.chance(0.7), **fixed)
        source.is_in_key_order = self.chance(0.3)
        may_be_dump = kind == "table" and source.is_looked_up and not source.is_sorted
        source.is_dump = may_be_dump and self.chance(0.15)
        source.is_versioned = kind == "table" and not source.is_dump and self.chance(0.25)
        # Among partitions the newest row wins, and within one the last, which must not conflict.
        if not source.scatters_keys and self.chance(0.4):
            source.disorder = self.pipeline.unit * 5
        # A tombstone has no field to take a time from.
        if source.has_deletes and (
            source.scatters_keys or source.is_looked_up or source.is_versioned
        ):
            source.has_time_pointer = False
        if not source.disorder and self.chance(0.2):
            source.is_debezium = source.has_time_pointer = True
        edge = op.read(self.pipeline, source)
        if source.key_from == "step":
            edge = op.rekey(self.pipeline, edge, key)
        if kind == "table" and not source.has_nulls and self.chance(0.3):
            edge = self.random.choice([op.filter_by_tag, op.pick])(self.pipeline, edge)
        return edge

    def key(self) -> str:
        return self.random.choice(["user", "user", "shop"])

    def stream(self, depth: int, key: str | None = None) -> Edge:
        """Its values have all fields but perhaps "items". With `key`, it is keyed by that."""
        if depth <= 0:
            edge = self.stream_source(key if key and self.chance(0.7) else self.key())
        else:
            makers = [self.transformed, self.merged, self.looked_up, self.looked_up]
            edge = self.random.choice([*makers, self.streams_joined])(depth - 1)
        return op.rekey(self.pipeline, edge, key) if key and edge.key != key else edge

    def transformed(self, depth: int) -> Edge:
        pipeline, edge = self.pipeline, self.stream(depth)
        match self.random.choice(["filter", "rekey", "rekey", "pick", "flatten", "route"]):
            case "filter" if "amount" not in edge.nullable:
                return op.filter_by_amount(pipeline, edge, 20)
            case "filter":
                return op.filter_by_tag(pipeline, edge)
            case "flatten" if "items" in edge.fields:
                return op.flatten(pipeline, edge)
            case "pick" if not edge.is_dense:
                return op.pick(pipeline, edge)
            case "route":
                branch, rest = op.route(pipeline, edge)
                if self.chance(0.5):
                    return op.merge(pipeline, branch, rest)
                pipeline.sinks.append(rest)
                return branch
        return op.rekey(pipeline, edge, "shop" if edge.key == "user" else "user")

    def merged(self, depth: int) -> Edge:
        key = self.key()
        first = self.transformed(0) if depth else self.stream(0, key)
        return op.merge(self.pipeline, first, self.stream(0, first.key))

    def join_type(self, *more: JoinType) -> JoinType:
        types: list[JoinType] = ["inner", "left", *more]
        return self.random.choice(types)

    def looked_up(self, depth: int, left: Edge | None = None) -> Edge:
        if not left and self.chance(0.1) and not self.pipeline.has_json_keys:
            return self.looked_up_in_itself()
        left = left or self.stream(depth)
        on = self.key() if "user" in left.fields and (not left.key or self.chance(0.4)) else None
        key, grace = on or left.key or "", 0
        if self.chance(0.25):
            right = self.table_source("global", key, is_looked_up=True)
        elif self.chance(0.45):
            self.is_sorting = True
            right = self.made_table(key)
            self.is_sorting = False
        else:
            right = self.table_source("table", key, is_looked_up=True)
            if self.pipeline.sources[-1].is_versioned and self.chance(0.3):
                grace = self.span()
        return op.look_up(self.pipeline, left, right, self.join_type(), on, grace)

    def made_table(self, key: str) -> Edge:
        pipeline, shape = self.pipeline, self.random.choice(["join", "join", "total", "count"])
        if shape == "join" or pipeline.has_json_keys:
            edge = self.table(self.random.choice([1, 1, 2]), key)
            if self.chance(0.3) and edge.fields.get("tag") and "tag" not in edge.nullable:
                edge = op.filter_by_tag(pipeline, edge)
            # Half of the time, only the lookup sees it.
            if self.chance(0.5) and edge in pipeline.sinks:
                pipeline.sinks.remove(edge)
            return edge
        if shape == "total":
            edge = self.total(key)
            pipeline.sources[-1].is_early = True
            return edge
        rows = self.table(self.random.choice([0, 0, 1]), "user")
        if key not in rows.fields or key in rows.nullable:
            rows = self.table_source("table", "user")
        # The filter takes away the groups that have lost all their rows.
        return op.filter_by_amount(pipeline, op.aggregate(pipeline, rows, "count", key), 1)

    def looked_up_in_itself(self) -> Edge:
        self.is_sorting = True
        stream, key = self.stream(0), self.key()
        self.is_sorting = False
        on = key if key != stream.key or self.chance(0.3) else None
        totals = op.aggregate(self.pipeline, stream, self.random.choice(["sum", "count"]), on)
        return op.look_up(self.pipeline, stream, totals, self.join_type(), on, 0)

    def total(self, key: str) -> Edge:
        builtin = self.random.choice(["sum", "count"])
        if self.chance(0.5):
            return op.aggregate(self.pipeline, self.stream(0, key), builtin)
        return op.aggregate(self.pipeline, self.stream(0), builtin, key)

    def streams_joined(self, depth: int, *more: JoinType) -> Edge:
        left = self.stream(depth, "user")
        if left.is_dense:
            return left
        after = self.span()
        before = self.random.choice([0, after, self.span()])
        right = self.stream(0, "user")
        return op.join_streams(self.pipeline, left, right, self.join_type(*more), before, after)

    def window(self, of: Edge) -> Window:
        size = self.span()
        windows = [
            Window("tumbling", size),
            Window("hopping", size, self.random.choice([size // 2, size * 2 // 5])),
            Window("session", size // 2),
            Window("sliding", size // 2),
        ]
        return self.random.choice(windows[:-1] if of.is_dense else windows)

    def emit(self) -> Emit:
        emits: list[Emit] = ["update", "update", "commit", "close", "close"]
        return self.random.choice(emits)

    def fold(self, of: Edge, window: Window | None, emit: Emit, is_last: bool = True) -> Edge:
        builtins = ["count"]
        if "amount" in of.fields:
            builtins += ["sum", "sum"] + ["mean"] * is_last
            builtins += ["min", "max"] * (of.kind == "stream")
        if of.has_empty_groups:
            builtins = ["sum"]
        groups: list[str | list[str] | None] = [None, None] if of.kind == "stream" else [[]]
        # A table's row that has no group would be a dead letter at each of its updates.
        known = [name for name in ("shop", "user") if name in of.fields]
        groups += [name for name in known if of.kind == "stream" or name not in of.nullable]
        if is_last and of.kind == "stream":
            groups.append(["shop", "tag"] if known and "shop" not in of.nullable else [])
        group_by = self.random.choice(groups)
        emit = "update" if emit == "close" and not window else emit
        builtin = self.random.choice(builtins)
        return op.aggregate(self.pipeline, of, builtin, group_by, window, emit)

    def stream_aggregate(self, depth: int) -> Edge:
        if self.chance(0.12):
            of = self.streams_joined(depth - 1, "outer", "outer", "outer")
        elif self.chance(0.25):
            of = self.closed_windows(depth - 1)
        else:
            of = self.stream(depth - self.chance(0.3))
            if not of.has_stragglers and self.chance(0.1):
                of = op.extract_amount(self.pipeline, of)
        return self.fold(of, self.window(of) if self.chance(0.75) else None, self.emit())

    def closed_windows(self, depth: int) -> Edge:
        of = self.stream(depth)
        edge = self.fold(of, self.window(of), "close", is_last=False)
        if edge.key and self.chance(0.25):
            return self.looked_up(0, edge)
        if "amount" not in edge.nullable and self.chance(0.25):
            return op.filter_by_amount(self.pipeline, edge, 2)
        return edge

    def windows_regrouped(self, depth: int) -> Edge:
        of = self.stream(depth - 1)
        windows = self.fold(of, self.window(of), self.emit(), is_last=False)
        builtin = self.random.choice(["sum", "count"])
        return op.aggregate(self.pipeline, windows, builtin, [], Window("input"), self.emit())

    def windows_joined(self, depth: int) -> Edge:
        key, emit = self.key(), self.emit()
        left, right = self.stream(depth - 1, key), self.stream(0, key)
        window = self.window(left)
        left = op.aggregate(self.pipeline, left, "sum", None, window, emit)
        right = op.aggregate(self.pipeline, right, "count", None, window, emit)
        return op.join_windows(self.pipeline, left, right, self.join_type("outer"))

    def table(self, depth: int, key: str = "user") -> Edge:
        """It has no windows, and no empty groups."""
        shapes = ["source"] * 3 + ["total"]
        if depth > 0:
            shapes = ["tables", "foreign"] if key == "user" else ["tables"]
        match self.random.choice(shapes):
            case "total" if not self.pipeline.has_json_keys:
                return self.total(key)
            case "tables":
                left, right = self.table(depth - 1, key), self.table(0, key)
                return op.join_tables(self.pipeline, left, right, self.join_type("outer"))
            case "foreign":
                if depth > 1:
                    left = self.table(depth - 1)
                else:
                    left = self.table_source("table", "user", has_nulls=self.chance(0.5))
                if "shop" not in left.fields:
                    return left
                right = self.table(0, "shop")
                return op.join_tables(self.pipeline, left, right, self.join_type(), "shop")
        return self.table_source("table", key)

    def table_aggregate(self, depth: int) -> Edge:
        is_last = self.chance(0.7)
        edge = self.fold(self.table(depth - 1), None, self.emit(), is_last)
        return edge if is_last else self.fold(edge, None, self.emit())
