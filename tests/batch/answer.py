"""Has SQLite answer over the whole input, and lists where a run's output differs from that."""

import sqlite3
from collections import Counter
from contextlib import closing, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import reduce
from typing import Any

from inputs import Record
from model import COLUMNS, ORIGIN, Edge, Pipeline, sink_of
from values import EXACT, as_key, canonical, find, local_bounds, parse, read_key

# A row of `COLUMNS`.
Row = tuple[str | None, int, str | None, int | None, int | None]
DIFFERENCES_SHOWN = 4


@dataclass
class Output:
    """What a run has committed."""

    # By sink, in order: key, timestamp and parsed value.
    results: dict[str, list[tuple[str | None, int, Any]]] = field(default_factory=dict)
    # Step, value and cause.
    letters: list[tuple[str, str, str]] = field(default_factory=list)

    def add(self, sink: str, key: str | None, time: int, value: Any, headers: Any) -> None:
        if sink == "dead-letters":
            letter = headers["wasmill.step"], canonical(value), headers["wasmill.cause"]
            self.letters.append(letter)
        else:
            self.results.setdefault(sink, []).append((read_key(key), time, value))


def differences(pipeline: Pipeline, records: list[Record], output: Output) -> list[str]:
    """Dead letters come first, and then sinks from the sources on."""
    with closing(_database(records, output)) as database:
        for edge in pipeline.edges:
            database.execute(f"CREATE TABLE {edge.table} ({COLUMNS})")
            database.execute(f"INSERT INTO {edge.table} {edge.query}")
        expected = Counter(
            f"{step.name} {value}"
            for step in pipeline.steps
            if step.letters
            for (value,) in database.execute(step.letters)
        )
        letters = Counter(f"{step} {value}" for step, value, _ in output.letters)
        found = _compare("dead letters", expected, letters)
        causes = {f"{step} {value}": cause for step, value, cause in output.letters}
        found += [f"  cause: {causes[letter]}" for letter in list(letters - expected)[:1]]
        for edge in pipeline.sinks:
            rows = database.execute(f"SELECT * FROM {edge.table}").fetchall()
            written = [_row(edge, *result) for result in output.results.get(sink_of(edge), [])]
            found += _compare(edge.name, _final(edge, rows), _final(edge, written))
        return found


def _row(edge: Edge, key: str | None, time: int, value: Any) -> Row:
    if edge.has_windows and isinstance(value, dict) and "start" in value:
        return key, time, canonical(value["value"]), int(value["start"]), int(value["end"])
    return key, time, canonical(value), None, None


def _final(edge: Edge, rows: list[Row]) -> Counter[str]:
    """Every record of a stream with its time, or the last row for each key of a table."""
    if edge.kind == "table":
        last = {(row[0], *row[3:]): row for row in rows}
        rows = [row for row in last.values() if row[2] != "null"]
    if edge.has_empty_groups:
        rows = [row for row in rows if row[2] not in ("0", "[]")]

    def text(row: Row) -> str:
        key, time, value, start, end = row
        window = f" [{start - ORIGIN}, {end - ORIGIN}]" if start and end else ""
        return f"{key}{window}{f' at {time - ORIGIN}' if edge.kind == 'stream' else ''} = {value}"

    return Counter(map(text, rows))


def _compare(title: str, expected: Counter[str], got: Counter[str]) -> list[str]:
    lacking, extra = sorted((expected - got).elements()), sorted((got - expected).elements())
    if not lacking and not extra:
        return []
    return [
        f"{title}: lacks {len(lacking)} of SQL's {expected.total()} rows, has {len(extra)} others",
        *(f"  only in SQL:     {row}" for row in lacking[:DIFFERENCES_SHOWN]),
        *(f"  only in Wasmill: {row}" for row in extra[:DIFFERENCES_SHOWN]),
    ]


def _database(records: list[Record], output: Output) -> sqlite3.Connection:
    database = sqlite3.connect(":memory:")
    for function in (key_at, value_at, array_at, at_least, pair, local_bound):
        database.create_function(function.__name__, -1, function, deterministic=True)
    database.create_function("object", -1, object_of, deterministic=True)
    database.create_aggregate("fold", 2, Fold)  # type: ignore[arg-type]
    database.create_aggregate("top", 5, Top)  # type: ignore[arg-type]
    database.execute("PRAGMA case_sensitive_like = true")
    database.execute("CREATE TABLE records (position, source, part, k, t, v)")
    database.executemany(
        "INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)",
        (
            (
                position,
                it.source.name,
                it.partition,
                it.key,
                it.time,
                it.value and canonical(it.value),
            )
            for position, it in enumerate(records)
        ),
    )
    database.execute("CREATE INDEX by_key ON records (source, k)")
    database.execute("CREATE TABLE letters (step, v, cause)")
    database.executemany("INSERT INTO letters VALUES (?, ?, ?)", output.letters)
    return database


# SQLite's own JSON functions and sums go through floats, so the queries call these.


def value_at(value: str | None, pointer: str) -> str | None:
    with suppress(LookupError):
        return value and canonical(find(parse(value), pointer))
    return None


def key_at(value: str | None, pointer: str) -> str | None:
    return as_key(parse(value_at(value, pointer) or "null"))


def array_at(value: str, pointers: str) -> str:
    return canonical([find(parse(value), pointer) for pointer in pointers.split()])


def at_least(value: str, pointer: str, least: int) -> bool:
    return Decimal(find(parse(value), pointer)) >= least


def object_of(*parts: str) -> str:
    return canonical(
        {name: parse(value) for name, value in zip(parts[::2], parts[1::2], strict=True)}
    )


def pair(left: str | None, right: str | None) -> str:
    return f'{{"left":{left or "null"},"right":{right or "null"}}}'


def local_bound(time: int, length: str, zone: str, offset: int, index: int) -> int:
    return local_bounds(time, length, zone, offset)[index]


class Top:
    """`top(n, has_json_keys, key, value, amount)`. Ties go by the key, and then by the value."""

    def __init__(self) -> None:
        self.n = 0
        self.rows: list[tuple[Decimal, str, str, Any]] = []

    def step(self, n: int, has_json_keys: int, key: str | None, value: str, amount: str) -> None:
        self.n = n
        if amount != "null":
            entry = {"key": parse(key) if key and has_json_keys else key, "value": parse(value)}
            self.rows.append((EXACT.minus(Decimal(parse(amount))), key or "", value, entry))

    def finalize(self) -> str:
        return canonical([row[3] for row in sorted(self.rows, key=lambda row: row[:3])[: self.n]])


class Fold:
    """`fold(BUILTIN, amount)`: SQL's aggregate of that name, in exact decimals."""

    def __init__(self) -> None:
        self.builtin, self.rows = "", 0
        self.amounts: list[Decimal] = []

    def step(self, builtin: str, amount: str) -> None:
        self.builtin, self.rows = builtin, self.rows + 1
        if builtin != "count" and amount != "null":
            self.amounts.append(Decimal(parse(amount)))

    def finalize(self) -> str:
        amounts, total = self.amounts, reduce(EXACT.add, self.amounts, Decimal(0))
        results = {
            "count": self.rows,
            "sum": total,
            "min": min(amounts, default=None),
            "max": max(amounts, default=None),
            "mean": EXACT.divide(total, len(amounts)) if amounts else None,
        }
        return canonical(results[self.builtin])
