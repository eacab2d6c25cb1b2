"""A pipeline, both as a file for Wasmill and as SQL.

Each source and step gives an edge, which in SQL is a table with the columns of `COLUMNS`. That of a
stream has every record, and that of a table has the final rows.
"""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

# Key, timestamp, value, and a window's start and end.
COLUMNS = "k, t, v, ws, we"

HOUR = 3_600_000
DAY = 24 * HOUR
# Event time begins at a recent midnight, so that a seed has the same windows on any day.
ORIGIN = (int(time.time() * 1000) // DAY - 2) * DAY
# The time of records that are beyond any grace. Only these may become dead letters for being late.
STRAGGLING = ORIGIN - 4 * HOUR
# The time of the last records on Kafka, which close all windows but their own.
CLOSING = ORIGIN + 12 * HOUR

Kind = Literal["stream", "table", "global"]
Settings = dict[str, Any]


@dataclass
class Source:
    """A topic, and the habits of those who write it."""

    name: str
    kind: Kind
    # The field of the value that is the key: "user" or "shop".
    key: str
    # Whether the key is the record's own, or is taken from the value by the source or by a `rekey`.
    key_from: Literal["record", "pointer", "step"]
    has_json_keys: bool
    partitions: int
    partitioner: Literal["java", "librdkafka", "mixed", "java, then both"]
    amounts: Literal["whole", "cents", "large", "untidy"]
    # Whether the time is in the value, and Kafka's is that of the writing.
    has_time_pointer: bool = False
    # How far a record may be behind one that was written before it, in milliseconds.
    disorder: int = 0
    is_in_key_order: bool = False
    has_deletes: bool = False
    has_nulls: bool = False
    has_stragglers: bool = False
    has_duplicates: bool = False
    is_versioned: bool = False
    # A dump with load times, whose rows count from the beginning of time.
    is_dump: bool = False
    is_debezium: bool = False
    is_looked_up: bool = False
    # What is looked up is a table that a stateful step makes of it.
    is_sorted: bool = False
    # A stream that is written a burst ahead of its lookups, so that its disorder can span bursts.
    is_early: bool = False

    @property
    def scatters_keys(self) -> bool:
        return self.has_json_keys or self.partitioner not in ("java", "librdkafka")

    def settings(self, has_only_values: bool) -> Settings:
        has_key_pointer = has_only_values or self.key_from == "pointer"
        has_time_pointer = (has_only_values or self.has_time_pointer) and not self.is_debezium
        return {
            "envelope": "debezium" if self.is_debezium else None,
            "kind": None if self.kind == "stream" else self.kind,
            "key": f"/{self.key}" if has_key_pointer else None,
            "key_format": "json" if self.has_json_keys and not has_key_pointer else None,
            "timestamp": "/at" if has_time_pointer else None,
            "history": "1d" if self.is_versioned else None,
            "preload": (self.is_dump and not self.is_debezium) or None,
        }


@dataclass(frozen=True)
class Edge:
    name: str
    kind: Kind
    query: str
    # What its keys are, if another edge can have the same: "user" or "shop".
    key: str | None
    # The pointers to "id", "user", "shop", "tag", "amount" and "items", where values have them.
    fields: dict[str, str]
    # Those of the fields that may be null.
    nullable: frozenset[str] = frozenset()
    # The grace that a window needs to take all of it.
    disorder: int = 0
    has_stragglers: bool = False
    has_windows: bool = False
    # A join of streams has multiplied its records.
    is_dense: bool = False
    # A group that has lost all its rows stays as a zero, where SQL has no group.
    has_empty_groups: bool = False
    # For a table that can be looked up: from SQL for a key and a time, SQL for its value then.
    as_of: Callable[[str, str], str] | None = None

    @property
    def table(self) -> str:
        return f'"{self.name}"'


@dataclass
class Step:
    name: str
    settings: Settings
    inputs: list[Edge]
    # A query for the values that must or may be its dead letters.
    letters: str | None = None
    # What to write as its window's grace, if a later step turns out to wait for a close.
    grace: str | None = None


@dataclass
class Pipeline:
    # The scale of windows and disorder, in milliseconds. The input spans 30 of them.
    unit: int
    has_json_keys: bool
    sources: list[Source] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    # Inputs come before what is made of them.
    edges: list[Edge] = field(default_factory=list)
    sinks: list[Edge] = field(default_factory=list)

    def toml(self, name: str, has_only_values: bool = False) -> str:
        """`has_only_values` is for `--input`, whose files have no keys or timestamps."""
        tables: dict[str, Settings] = {}
        for source in self.sources:
            topic = {"topic": f"{name}-{source.name}"}
            tables[f"source.{source.name}"] = topic | source.settings(has_only_values)
        for step in self.steps:
            tables[f"step.{step.name}"] = step.settings
        for edge in self.sinks:
            tables[f"sink.{sink_of(edge)}"] = {
                "topic": f"{name}-{sink_of(edge)}",
                "input": edge.name,
            }
        lines = [f'name = "{name}"']
        for title, settings in tables.items():
            lines += [f"[{title}]", *_assignments(settings)]
        return "\n".join(lines) + "\n"


def sink_of(edge: Edge) -> str:
    return edge.name.replace(".", "-") + "-out"


def duration(millis: int) -> str:
    return f"{millis}ms" if millis % 1000 else f"{millis // 1000}s"


def _assignments(settings: Settings) -> list[str]:
    def spelled(value: Any) -> str:
        is_table = isinstance(value, dict)
        return "{ " + ", ".join(_assignments(value)) + " }" if is_table else json.dumps(value)

    return [f"{key} = {spelled(value)}" for key, value in settings.items() if value is not None]
