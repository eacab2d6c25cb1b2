"""All that a seed picks: a pipeline, its input, and what happens to the host meanwhile."""

from dataclasses import dataclass, fields
from random import Random
from typing import Literal

import inputs
import pipelines
import reports
from inputs import Record
from model import Pipeline

# `lose` is `kill -9` and the loss of the state directory.
Action = Literal["write", "start", "wait", "terminate", "kill", "lose"]


@dataclass
class Scenario:
    seed: int
    pipeline: Pipeline
    records: list[Record]
    # Each with its burst or its seconds, if it takes either.
    script: list[tuple[Action, float]]
    partitions_on_files: int

    def describe(self) -> str:
        lines = [self.pipeline.toml(f"seed-{self.seed}").rstrip()]
        for source in self.pipeline.sources:
            habits = ((it.name, getattr(source, it.name)) for it in fields(source)[2:])
            said = [name if value is True else f"{name}={value}" for name, value in habits if value]
            written = sum(record.source is source for record in self.records)
            lines.append(f"# {source.name}: {written} records, {', '.join(said)}")
        acts = (f"{act} {n:g}" if act in ("write", "wait") else act for act, n in self.script)
        return "\n".join([*lines, f"# on Kafka: {', '.join(acts)}"])


def pick(seed: int, is_report: bool = False) -> Scenario:
    random = Random(seed)
    pipeline = reports.pick(random) if is_report else pipelines.pick(random)
    bursts = random.randint(1, 4)
    records = inputs.pick(random, pipeline, bursts)
    return Scenario(seed, pipeline, records, _script(random, bursts), random.randint(1, 4))


def _script(random: Random, bursts: int) -> list[tuple[Action, float]]:
    backlog = random.choice([0, 0, 1, bursts, bursts + 1])
    script: list[tuple[Action, float]] = [("write", burst) for burst in range(backlog + 1)]
    script.append(("start", 0))
    # Longer than the default `quiet`, and than twice that.
    silences = [random.choice([12, 12, 23])] if random.random() < 0.4 else []
    silent_before = random.randint(min(backlog, bursts) + 1, bursts + 1)
    stops: list[Action] = ["terminate", "kill", "kill", "lose"]
    for burst in range(backlog + 1, bursts + 3):
        write: list[tuple[Action, float]] = [("write", burst)] if burst <= bursts + 1 else []
        if random.random() < 0.25:
            script += [("wait", random.choice([0, 0.05, 0.15, 0.4])), (random.choice(stops), 0)]
            if random.random() < 0.5:
                script, write = script + write, []
            script.append(("start", 0))
        if write:
            is_silent = burst == silent_before and silences
            script += [("wait", silences[0] if is_silent else random.choice([0, 0.3, 1])), *write]
    return script
