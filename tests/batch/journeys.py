"""Runs a scenario through a rewind, a move, a rescale, its inputs' growth, or edits."""

import json
import time
import uuid
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random
from typing import Literal

import inputs
import partitioners
import pipelines
from answer import Output
from inputs import Record
from on_kafka import Topics, await_answer
from scenario import Scenario

from host import SECONDS_MAX, Failed, Host

Journey = Literal["rewind", "move", "rescale", "growth", "edit"]
# Those that go through a savepoint.
JOURNEYS: list[Journey] = ["rewind", "move", "rescale", "growth"]


def pick(seed: int, journey: Journey) -> Scenario:
    """Its sources have the partitions that they end with."""
    random = Random(seed)
    pipeline = pipelines.pick(random)
    for source in pipeline.sources:
        # Across a move, the newer of two rows stands, as it does across partitions.
        if journey not in ("rewind", "edit") and source.kind != "stream":
            source.disorder = 0
    return Scenario(seed, pipeline, inputs.pick(random, pipeline, 4), [], 1)


@dataclass
class Trip:
    scenario: Scenario
    wasmill: Path
    # Where it begins, and where a move ends.
    brokers: tuple[str, str]
    folder: Path

    def __post_init__(self) -> None:
        self.random, self.output = Random(self.scenario.seed), Output()
        self.name = f"seed-{self.scenario.seed}-{uuid.uuid4().hex[:8]}"
        self.host = Host(self.wasmill, self.brokers[0], self.folder)
        self.topics: list[Topics] = []

    def run(self, journey: Journey, keep: bool) -> list[str]:
        """Returns what went wrong."""
        found = []
        try:
            last_burst = self.random.randint(1, 4)
            getattr(self, journey)(last_burst)
            found = await_answer(self.scenario, self.topics[-1], self.host, self.output)
        except Failed as failure:
            found = str(failure).splitlines()
        finally:
            self.host.kill()
            for topics in self.topics:
                topics.close(delete=not (keep and found))
        return found

    def open(self, scenario: Scenario, name: str, broker: str) -> None:
        (self.folder / "kafka.toml").write_text(scenario.pipeline.toml(name))
        self.topics.append(Topics(scenario, name, broker))

    def play(self, records: list[Record], bursts: range) -> None:
        """The host is killed midway."""
        killed_after = self.random.choice(bursts)
        for burst in bursts:
            self.topics[-1].write([record for record in records if record.burst == burst])
            if burst == killed_after:
                time.sleep(self.random.choice([0, 0.05, 0.15, 0.4]))
                self.host.kill()
            if not self.host.is_running():
                self.host.start()

    def drain(self, output: Output) -> bool:
        """Returns whether there was any output."""
        has_read = False
        while self.topics[-1].read(output) or self.topics[-1].read(output):
            has_read = True
        return has_read

    def save(self) -> None:
        """Leaves the host killed, with the output as it was at the savepoint."""
        deadline = time.monotonic() + SECONDS_MAX
        while time.monotonic() < deadline:
            if self.host.has_read_all() and not self.drain(self.output):
                self.host.call("savepoint", "saved", f"--host={self.host.url()}")
                self.host.kill()
                if not self.drain(self.output):
                    return
                self.host.start()
            time.sleep(0.1)
        raise self.host.failure("does not come to rest")

    def rewind(self, last_burst: int) -> None:
        self.open(self.scenario, self.name, self.brokers[0])
        self.play(self.scenario.records, range(last_burst + 1))
        self.save()
        self.host.start()
        for step in self.scenario.pipeline.steps:
            is_numeric = step.settings.get("builtin") in ("sum", "min", "max", "mean")
            if is_numeric and "id" in step.inputs[0].fields:
                wrong = json.dumps({"field": step.inputs[0].fields["id"]})
                self.host.call("deploy", step.name, "--config", wrong, f"--host={self.host.url()}")
        self.play(self.scenario.records, range(last_burst + 1, 6))
        time.sleep(self.random.choice([0, 0.3, 1]))
        self.host.kill()
        self.drain(deepcopy(self.output))
        now, brokers = str(int(time.time() * 1000)), f"--brokers={self.brokers[0]}"
        self.host.call("rewind", "kafka.toml", brokers, "--from=saved", "--to", now, "--yes")
        self.host.start()
        self.host.kill()
        self.host.start()

    def move(self, last_burst: int) -> None:
        before = deepcopy(self.scenario)
        # Nothing says which keys a plugin's cells belong to.
        if not any("plugin" in step.settings for step in before.pipeline.steps):
            usual = self.random.choice([1, 2, 3, 4, 6])
            for source in before.pipeline.sources:
                is_usual = self.random.random() < 0.7
                source.partitions = usual if is_usual else self.random.choice([1, 2, 3, 5])
        self.open(before, self.name, self.brokers[0])
        self.play([self.place(record) for record in before.records], range(last_burst + 1))
        self.save()

        self.open(self.scenario, f"{self.name}b", self.brokers[1])
        self.topics[-1].write([it for it in self.scenario.records if it.source.kind == "global"])
        self.host.move_to(self.brokers[1], "--from-savepoint=saved", "--start=earliest")
        self.host.launch()
        time.sleep(self.random.random() * 1.5)
        self.host.kill()
        self.play(self.scenario.records, range(last_burst + 1, 6))

    def rescale(self, last_burst: int) -> None:
        """It has records in flight, and may be killed while the state moves."""
        pipeline = self.scenario.pipeline
        sources = {it.name for it in pipeline.sources if it.kind == "global"}
        keyed = [
            step
            for step in pipeline.steps
            if step.settings["op"] != "transform" and step.settings.get("right") not in sources
        ]
        # Nothing says which keys a plugin's cells belong to.
        keyed = [] if any("plugin" in step.settings for step in pipeline.steps) else keyed
        for step in self.random.sample(keyed, len(keyed) // 2):
            step.settings["partitions"] = self.random.choice([1, 2, 3, 5])
        self.open(self.scenario, self.name, self.brokers[0])
        self.play(self.scenario.records, range(last_burst + 1))
        self.host.kill()
        for number, step in enumerate(self.random.sample(keyed, len(keyed))):
            step.settings.pop("partitions", None)
            if count := self.random.choice([None, 1, 2, 4]) if number else 7:
                step.settings["partitions"] = count
        (self.folder / "kafka.toml").write_text(pipeline.toml(self.name))
        self.play(self.scenario.records, range(last_burst + 1, last_burst + 2))
        deadline = time.monotonic() + SECONDS_MAX
        while keyed and all(it["partition"] < 6 for it in self.host.status().get("tasks", [])):
            if time.monotonic() > deadline:
                raise self.host.failure("has not moved its state")
            time.sleep(0.2)
        if last_burst < 4:
            self.play(self.scenario.records, range(last_burst + 2, 6))

    def growth(self, last_burst: int) -> None:
        before = deepcopy(self.scenario)
        for source in before.pipeline.sources:
            if source.kind != "global":
                source.partitions = self.random.randint(1, source.partitions)
        self.open(before, self.name, self.brokers[0])
        self.play([self.place(record) for record in before.records], range(last_burst + 1))
        for old, new in zip(before.pipeline.sources, self.scenario.pipeline.sources, strict=True):
            if new.partitions > old.partitions:
                self.topics[-1].grow(new.name, new.partitions)
        self.play(self.scenario.records, range(last_burst + 1, 6))

    def edit(self, last_burst: int) -> None:
        """Its steps join a job that has read their topics. Other parts then come and go."""
        self.open(self.scenario, self.name, self.brokers[0])
        title, own = self.scenario.pipeline.toml(self.name).split("\n", 1)
        others = [
            f'[source.first-{it.name}]\ntopic = "{self.name}-{it.name}"\nformat = "bytes"\n'
            f'[step.pass-{it.name}]\nop = "transform"\ninput = "first-{it.name}"\n'
            'builtin = "pass"\n'
            for it in self.scenario.pipeline.sources
        ]
        (self.folder / "kafka.toml").write_text("\n".join([title, *others]))
        self.play(self.scenario.records, range(last_burst))
        killed_after = self.random.choice(range(last_burst, 7))
        for burst in range(last_burst, 6):
            kept = others if burst == last_burst else others[: burst % 2]
            edges = [it for it in self.scenario.pipeline.sinks if burst % 2]
            copies = [
                f'[sink.copy-{number}]\ntopic = "{self.name}-copy-{number}"\ninput = "{it.name}"'
                for number, it in enumerate(edges)
            ]
            (self.folder / "applied.toml").write_text("\n".join([title, *kept, own, *copies]))
            self.host.call("apply", "applied.toml", "--yes", f"--host={self.host.url()}")
            if burst == killed_after:
                self.host.kill()
                self.host.start()
            self.topics[-1].write([it for it in self.scenario.records if it.burst == burst])

    def place(self, record: Record) -> Record:
        """In its source's partitions, by the same sort of producer."""
        source, key = record.source, record.kafka_key
        if key is None:
            return replace(record, partition=self.random.randrange(source.partitions))
        is_java = source.partitioner.startswith("java") or (
            source.partitioner == "mixed" and self.random.random() < 0.5
        )
        partitioner = partitioners.java if is_java else partitioners.librdkafka
        return replace(record, partition=partitioner(key.encode(), source.partitions))
