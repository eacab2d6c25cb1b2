"""Runs a scenario on a broker, in topics of its own."""

import json
import time
import uuid
from itertools import groupby
from pathlib import Path
from random import Random

from answer import Output, differences
from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    IsolationLevel,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewPartitions, NewTopic
from inputs import Record
from model import sink_of
from scenario import Scenario
from values import parse

from host import Failed, Host

# How long output must stay right, with all input read, since a duplicate may yet follow.
SETTLED_SECONDS = 2
# How long it may stay wrong. A partition can hold a clock back for twice `quiet`.
PATIENCE_SECONDS = 45
SECONDS_MAX = 300


def run(scenario: Scenario, wasmill: Path, broker: str, folder: Path, keep: bool) -> list[str]:
    """Returns what went wrong. With `keep`, the topics of a run that fails are left."""
    name = f"seed-{scenario.seed}-{uuid.uuid4().hex[:8]}"
    (folder / "kafka.toml").write_text(scenario.pipeline.toml(name))
    topics, host = Topics(scenario, name, broker), Host(wasmill, broker, folder)
    found = []
    try:
        _play(scenario, topics, host)
        found = await_answer(scenario, topics, host, Output())
    except Failed as failure:
        found = str(failure).splitlines()
    finally:
        host.kill()
        topics.close(delete=not (keep and found))
    return found


def _play(scenario: Scenario, topics: "Topics", host: Host) -> None:
    for action, number in scenario.script:
        match action:
            case "write":
                topics.write([record for record in scenario.records if record.burst == number])
            case "wait":
                time.sleep(number)
            case "start":
                host.start()
            case "terminate":
                host.terminate()
            case "kill":
                host.kill()
            case "lose":
                host.kill()
                host.lose_state()


def await_answer(scenario: Scenario, topics: "Topics", host: Host, output: Output) -> list[str]:
    """`output` is what has been read so far."""
    found = None
    began = changed = time.monotonic()
    while time.monotonic() < began + SECONDS_MAX:
        has_read_all = host.has_read_all()
        if topics.read(output):
            found, changed = None, time.monotonic()
            continue
        if found is None:
            # A query can take a minute, in which no output is read.
            asked = time.monotonic()
            found = differences(scenario.pipeline, scenario.records, output)
            spent = time.monotonic() - asked
            began, changed = began + spent, changed + spent
            continue
        still = time.monotonic() - changed
        if not found and has_read_all and still > SETTLED_SECONDS:
            return []
        if found and still > PATIENCE_SECONDS:
            (host.folder / "status.json").write_text(json.dumps(host.status(), indent=1))
            unread = [] if has_read_all else ["the host leaves input unread"]
            return [*unread, *topics.open_transactions(), *found]
    return [f"the host has not come to rest after {SECONDS_MAX} s", *(found or [])]


class Topics:
    def __init__(self, scenario: Scenario, name: str, broker: str) -> None:
        self.name, self.random = name, Random(scenario.seed)
        client = {"bootstrap.servers": broker, "log_level": "2"}
        self.admin = AdminClient({**client})
        # Else a new partition that refuses the first batch may take the second, losing the first.
        self.in_order = {**client, "enable.idempotence": True, "max.in.flight": 1}
        self.producer = Producer({**self.in_order})
        self.consumer = Consumer(
            {**client, "group.id": f"{name}-reader", "enable.auto.commit": False}
        )
        self.sinks = [sink_of(edge) for edge in scenario.pipeline.sinks]
        counts = {source.name: source.partitions for source in scenario.pipeline.sources}
        counts |= dict.fromkeys(self.sinks, 1)
        wanted = [NewTopic(f"{name}-{topic}", count) for topic, count in counts.items()]
        for creation in self.admin.create_topics(wanted).values():
            creation.result()
        # The broker serves a topic a moment after it has been created.
        while not {topic.topic for topic in wanted} <= self.own_topics():
            time.sleep(0.1)
        self.is_reading = False

    def grow(self, source: str, count: int) -> None:
        topic = f"{self.name}-{source}"
        self.admin.create_partitions([NewPartitions(topic, count)])[topic].result()
        while len(self.producer.list_topics(topic, timeout=60).topics[topic].partitions) < count:
            time.sleep(0.1)

    def own_topics(self) -> set[str]:
        known = self.admin.list_topics(timeout=60).topics
        return {topic for topic in known if topic.startswith(f"{self.name}-")}

    def open_transactions(self) -> list[str]:
        """One that stays open hides all that follows it, from the host and from this reader."""
        known = self.admin.list_topics(timeout=60).topics
        question = {
            TopicPartition(topic, index): OffsetSpec.latest()  # type: ignore[no-untyped-call]
            for topic in self.own_topics()
            for index in known[topic].partitions
        }
        ends, stable = (
            self.admin.list_offsets(question, isolation_level=level)
            for level in (IsolationLevel.READ_UNCOMMITTED, IsolationLevel.READ_COMMITTED)
        )
        return [
            f"a transaction is open in {at.topic}/{at.partition} from offset {it.result().offset}"
            for at, it in stable.items()
            if it.result().offset < ends[at].result().offset
        ]

    def write(self, records: list[Record]) -> None:
        """What is looked up goes first. The rest goes in time order, or a partition at a time."""
        if at_once := [record for record in records if record.source.is_sorted]:
            # A step that has taken one row cannot wait for an earlier one that is unwritten.
            producer = Producer({**self.in_order, "transactional.id": self.name})
            producer.init_transactions(60)
            producer.begin_transaction()
            self.send(producer, [record for record in records if record.source.is_looked_up])
            producer.commit_transaction(60)
        records = [record for record in records if not (at_once and record.source.is_looked_up)]
        by_partition = self.random.random() < 0.5
        ranks: dict[tuple[str, int], float] = {}

        def turn(record: Record) -> tuple[bool, float]:
            rank = ranks.setdefault((record.source.name, record.partition), self.random.random())
            return not record.source.is_looked_up, rank if by_partition else 0

        for _, together in groupby(sorted(records, key=turn), key=turn):
            self.send(self.producer, list(together))
            time.sleep(0.1 if by_partition else 0)

    def send(self, producer: Producer, records: list[Record]) -> None:
        errors = []
        for record in records:
            producer.produce(
                f"{self.name}-{record.source.name}",
                key=record.kafka_key,
                value=record.payload,
                partition=record.partition,
                # 0 is the present time.
                timestamp=0 if record.source.has_time_pointer else record.time,
                on_delivery=lambda error, _: errors.append(error),
            )
        producer.flush()
        for error in filter(None, errors):
            raise KafkaException(error)

    def read(self, output: Output) -> bool:
        """Waits a moment for committed output, and returns whether there was any."""
        if not self.is_reading:
            topics = [f"{self.name}-{sink}" for sink in [*self.sinks, "dead-letters"]]
            self.consumer.assign([TopicPartition(it, 0, OFFSET_BEGINNING) for it in topics])
            self.is_reading = True
        messages = self.consumer.consume(10_000, 0.7)
        for message in messages:
            if message.error():
                raise KafkaException(message.error())
            key, value = message.key(), message.value()
            headers = dict(message.headers() or [])
            output.add(
                str(message.topic()).removeprefix(f"{self.name}-"),
                None if key is None else key.decode(),
                message.timestamp()[1],
                parse(value or "null"),
                {name: it.decode() for name, it in headers.items() if isinstance(it, bytes)},
            )
        return bool(messages)

    def close(self, delete: bool) -> None:
        self.consumer.close()
        if delete:
            for deletion in self.admin.delete_topics(list(self.own_topics())).values():
                deletion.result()
