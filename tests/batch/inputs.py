"""Picks the records of a pipeline's sources, and the bursts in which they are written."""

import json
from dataclasses import dataclass, replace
from decimal import Decimal
from itertools import count
from random import Random
from typing import Any

import partitioners
from model import CLOSING, HOUR, ORIGIN, STRAGGLING, Pipeline, Source
from values import as_key, spell

Value = dict[str, Any]


@dataclass(frozen=True)
class Record:
    source: Source
    # The key and the time that steps should see.
    key: str | None
    time: int
    value: Value | None
    kafka_key: str | None
    partition: int
    # Burst 0 is always in Kafka before the first start. The last one closes the windows.
    burst: int
    # The row that it deletes, if it is a change event.
    deleted: Value | None = None

    @property
    def payload(self) -> str | None:
        if not self.source.is_debezium or not (self.value or self.deleted):
            return spell(self.value) if self.value else None
        op = "d" if self.deleted else "r" if self.source.is_dump else "u"
        origin = {"ts_ms": self.time}
        return spell({"op": op, "before": self.deleted, "after": self.value, "source": origin})


def pick(random: Random, pipeline: Pipeline, bursts: int) -> list[Record]:
    """Each source's records are in the order of their writing, in bursts 0 to `bursts` + 1."""
    picker = Picker(random, pipeline, bursts)
    closing_keys, closing_records = picker.closing()
    records = []
    for source in pipeline.sources:
        is_stream = source.kind == "stream"
        records += picker.stream(source) if is_stream else picker.table(source, closing_keys)
    return records + closing_records


class Picker:
    def __init__(self, random: Random, pipeline: Pipeline, bursts: int) -> None:
        self.random, self.pipeline, self.bursts = random, pipeline, bursts
        self.span = 30 * pipeline.unit
        # On a coarse grid, records often tie with each other and with the bounds of windows.
        self.grid = random.choice([1, pipeline.unit // 10])
        self.names = {
            "user": [f"u{n}" for n in range(random.choice([6, 20, 60]))],
            "shop": [f"s{n}" for n in range(random.choice([3, 12]))],
        }
        self.ids = count(1)
        # A long stream takes several batches, but joins of streams and sliding windows multiply it.
        windows = [step.settings.get("window") or {} for step in pipeline.steps]
        is_costly = any(window and window.get("type") in (None, "sliding") for window in windows)
        is_costly |= any(source.is_sorted for source in pipeline.sources)
        self.lengths = [20, 150, 400] * 4 + [2500] * (not is_costly)

    def time(self) -> int:
        return ORIGIN + self.random.randrange(0, self.span, self.grid)

    def burst_at(self, time: int) -> int:
        return min(1 + (time - ORIGIN) * self.bursts // self.span, self.bursts)

    def amount(self, source: Source) -> Decimal | str | None:
        cents = Decimal(self.random.randrange(-1000, 10_000)).scaleb(-2)
        match source.amounts:
            case "whole":
                return Decimal(int(cents))
            case "large":
                return cents + self.random.choice([0, 10**20])
            case "untidy":
                return self.random.choice([cents, cents, str(cents), None])
        return cents

    def field(self, name: str, text: str | None) -> Any:
        """A user may be an object, whose fields come in any order."""
        if name != "user" or text is None or not self.pipeline.has_json_keys:
            return text
        return dict(self.random.sample([("name", text), ("region", "eu")], 2))

    def value(self, source: Source, time: int, **fixed: str | None) -> Value:
        def one() -> Value:
            value: Value = {"id": next(self.ids), "at": time, "amount": self.amount(source)}
            value["tag"] = self.random.choice("aab")
            for name, texts in self.names.items():
                is_null = source.has_nulls and self.random.random() < 0.04
                text = None if is_null else self.random.choice(texts)
                value[name] = self.field(name, fixed.get(name, text))
            return value

        value = one()
        if source.kind == "stream":
            items = [one() for _ in range(self.random.randrange(3))]
            value["items"] = [item | {source.key: value[source.key]} for item in items]
        elif source.has_nulls and self.random.random() < 0.1:
            del value["shop"]
        return value

    def record(self, source: Source, value: Value, burst: int) -> Record:
        key, choice = as_key(value[source.key]), self.random.choice
        if key is None or (source.kind == "stream" and source.key_from == "pointer"):
            partition = self.random.randrange(source.partitions)
            return Record(source, key, value["at"], value, None, partition, burst)
        text = key if source.key_from == "record" else f"row-{key}"
        if source.has_json_keys:
            text = json.dumps(value[source.key], separators=choice([(",", ":"), (", ", ": ")]))
        both = [partitioners.java, partitioners.librdkafka]
        in_use = {
            "java": both[:1],
            "librdkafka": both[1:],
            "mixed": both,
            "java, then both": both if burst > 1 else both[:1],
        }[source.partitioner]
        partition = choice(in_use)(text.encode(), source.partitions)
        return Record(source, key, value["at"], value, text, partition, burst)

    def stream(self, source: Source) -> list[Record]:
        def arrival(time: int) -> int:
            return time + self.random.randint(0, source.disorder)

        times = [self.time() for _ in range(self.random.choice(self.lengths))]
        values = [self.value(source, time) for time in times]
        if source.has_duplicates:
            values += self.random.sample(values, len(values) // 5)
        arrivals = [(arrival(value["at"]), value) for value in values]
        if source.has_stragglers:
            arrivals += [(self.time(), self.value(source, STRAGGLING)) for _ in range(4)]
        arrivals.sort(key=lambda pair: pair[0])

        def burst_of(at: int, value: Value) -> int:
            """What is looked up is written no later than the stream records that should find it."""
            if source.is_sorted and not source.is_early:
                return self.burst_at(value["at"])
            return self.burst_at(at) - source.is_early

        records = [self.record(source, value, burst_of(at, value)) for at, value in arrivals]
        return sorted(records, key=lambda record: record.burst)

    def table(self, source: Source, closing_keys: list[str]) -> list[Record]:
        """A row is written no later than the stream records that should find it."""
        is_loaded_first = source.kind == "global" or source.is_dump
        is_all_early = self.random.random() < 0.3 and not source.is_sorted
        # A global table's times are early, since a run on files merges its inputs by time.
        shift = -self.span - 5 * HOUR if source.kind == "global" else 0
        shift = self.span if source.is_dump else shift

        def burst_at(time: int) -> int:
            return 0 if is_loaded_first else 1 if is_all_early else self.burst_at(time)

        records = [
            self.record(source, self.closing_value(source, ORIGIN + shift, key), burst_at(ORIGIN))
            for key in closing_keys
        ]
        for key in self.names[source.key]:
            updates = self.random.randrange(2 if source.is_dump else 7)
            times = sorted(self.time() for _ in range(updates))
            if source.scatters_keys or source.is_versioned:
                times = sorted(set(times))
            for time in times:
                value = self.value(source, time + shift, **{source.key: key})
                record = self.record(source, value, burst_at(time))
                if not source.has_deletes or self.random.random() > 0.2:
                    records.append(record)
                    continue
                if source.is_debezium:
                    records.append(replace(record, value=None, deleted=value))
                records.append(replace(record, value=None))

        # Where a key's last row is not its newest, what a step or a tombstone meant is open.
        keeps_order = source.is_sorted and not source.is_versioned
        keeps_order |= source.is_looked_up and source.has_deletes and source.key_from != "record"
        arrivals: dict[str | None, int] = {}

        def order(record: Record) -> tuple[int, str | None, int]:
            arrival = record.time + self.random.randint(0, source.disorder)
            if keeps_order:
                arrival = arrivals[record.key] = max(arrival, arrivals.get(record.key, 0))
            return record.burst, record.key if source.is_in_key_order else "", arrival

        return sorted(records, key=order)

    def closing_value(self, source: Source, time: int, key: str) -> Value:
        """It passes every filter, and has a partner in every join."""
        value = self.value(source, time) | {"tag": "a", "amount": Decimal(1000)}
        value |= {name: self.field(name, key) for name in self.names}
        if source.kind == "stream":
            value["items"] = [value | {"id": next(self.ids), "items": []}]
        return value

    def closing(self) -> tuple[list[str], list[Record]]:
        """Takes keys of their own until each partition of each stream has got one."""
        streams = [source for source in self.pipeline.sources if source.kind == "stream"]
        wanted = sum(source.partitions for source in streams)
        keys: list[str] = []
        records: list[Record] = []
        while len({(record.source.name, record.partition) for record in records}) < wanted:
            keys.append(f"end{len(keys)}")
            for source in streams:
                value = self.closing_value(source, CLOSING, keys[-1])
                records.append(self.record(source, value, self.bursts + 1))
        return keys, records
