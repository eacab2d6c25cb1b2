"""Runs a scenario on files. Each function returns what went wrong."""

import heapq
import json
import subprocess
from dataclasses import replace
from pathlib import Path

from answer import Output, differences
from inputs import Record
from model import CLOSING, STRAGGLING
from scenario import Scenario
from values import parse

NAME = "files"
SECONDS_MAX = 300


def with_input(scenario: Scenario, wasmill: Path, folder: Path) -> list[str]:
    """Such files have only values, and so no deletes but change events."""
    records = [record for record in _records(scenario) if record.payload]
    (folder / "input.toml").write_text(scenario.pipeline.toml(NAME, has_only_values=True))
    arguments = ["input.toml"]
    for source in scenario.pipeline.sources:
        lines = (f"{record.payload}\n" for record in records if record.source is source)
        (folder / f"{source.name}.jsonl").write_text("".join(lines))
        arguments.append(f"--input={source.name}={source.name}.jsonl")
    return _run(scenario, records, wasmill, folder, arguments)


def with_records(scenario: Scenario, wasmill: Path, folder: Path) -> list[str]:
    """This goes line by line, so only a global lookup has an answer over the whole input."""
    sources, records = scenario.pipeline.sources, _records(scenario)
    if any(source.is_looked_up and source.kind != "global" for source in sources):
        return []
    # As in Kafka Streams, a side that a join keeps comes out alone there, however late it is.
    if any(
        "window" in step.settings and step.settings.get("type") for step in scenario.pipeline.steps
    ):
        records = [record for record in records if record.time != STRAGGLING]
    (folder / "records.toml").write_text(scenario.pipeline.toml(NAME))
    topics = ([record for record in records if record.source is source] for source in sources)
    lines = map(_line, heapq.merge(*topics, key=lambda record: record.time))
    (folder / "records.jsonl").write_text("".join(lines))
    return _run(scenario, records, wasmill, folder, ["records.toml", "--records=records.jsonl"])


def _records(scenario: Scenario) -> list[Record]:
    """A file is one sequence, and its end closes all windows."""
    return [replace(record, partition=0) for record in scenario.records if record.time < CLOSING]


def _line(record: Record) -> str:
    source, key = record.source, record.kafka_key
    members = {
        "topic": json.dumps(source.name),
        "key": key if key and source.has_json_keys else json.dumps(key),
        "value": record.payload or "null",
        "timestamp": None if source.has_time_pointer else record.time,
    }
    return "{" + ",".join(f'"{name}":{it}' for name, it in members.items() if it) + "}\n"


def _run(
    scenario: Scenario, records: list[Record], wasmill: Path, folder: Path, arguments: list[str]
) -> list[str]:
    arguments = ["run", *arguments, f"--partitions={scenario.partitions_on_files}"]
    said = f"wasmill {' '.join(arguments)}"
    try:
        ran = subprocess.run(
            [wasmill, *arguments], cwd=folder, capture_output=True, text=True, timeout=SECONDS_MAX
        )
    except subprocess.TimeoutExpired:
        return [said, f"it has not ended after {SECONDS_MAX} s"]
    if ran.returncode:
        return [said, f"it exits with {ran.returncode}:", *ran.stderr.splitlines()[-8:]]
    output = Output()
    for line in map(parse, ran.stdout.splitlines()):
        sink, value = line["topic"].removeprefix(f"{NAME}-"), line["value"]
        if "window" in line:
            value = line["window"] | {"value": value}
        output.add(sink, line["key"], int(line["timestamp"]), value, line.get("headers"))
    found = differences(scenario.pipeline, records, output)
    return [said, *found] if found else []
