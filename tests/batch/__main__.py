"""The batch oracle: Wasmill's final results must equal SQLite's over the whole input."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import journeys
import on_files
import on_kafka
import scenario

ROOT = Path(__file__).resolve().parents[2]


def seeds_in(text: str) -> list[int]:
    """A count, a range such as 71..72 without its end, or a list such as 3,8,21."""
    if "," in text:
        return [int(seed) for seed in text.split(",") if seed]
    return list(range(*map(int, text.split(".."))))


def check(seed: int, arguments: argparse.Namespace, parent: Path) -> str | None:
    """Returns a report if the seed fails, and then leaves its files."""
    folder, found = parent / str(seed), {}
    folder.mkdir()
    is_journey = arguments.savepoints or arguments.edits
    if is_journey:
        journey: journeys.Journey = "edit" if arguments.edits else journeys.JOURNEYS[seed % 4]
        picked = journeys.pick(seed, journey)
        brokers = arguments.broker, arguments.second_broker or arguments.broker
        trip = journeys.Trip(picked, arguments.wasmill, brokers, folder)
        found[f"in the {journey}"] = trip.run(journey, arguments.keep_topics)
    else:
        picked = scenario.pick(seed, arguments.reports)
        found["with --input"] = on_files.with_input(picked, arguments.wasmill, folder)
        found["with --records"] = on_files.with_records(picked, arguments.wasmill, folder)
    if arguments.broker and not is_journey:
        found["on Kafka"] = on_kafka.run(
            picked, arguments.wasmill, arguments.broker, folder, arguments.keep_topics
        )
    failed = {where: lines for where, lines in found.items() if lines}
    if not failed:
        shutil.rmtree(folder)
        return None
    report = [f"seed {seed} fails {' and '.join(failed)}; see {folder}", picked.describe()]
    for where, lines in failed.items():
        report += [f"{where}:", *(f"  {line}" for line in lines)]
    return "\n".join(report) + "\n"


def main() -> int:
    parser = argparse.ArgumentParser("./x oracle", description=__doc__)
    parser.add_argument("seeds", nargs="?", default="300", type=seeds_in, help=seeds_in.__doc__)
    parser.add_argument("--wasmill", required=True, type=lambda path: Path(path).resolve())
    parser.add_argument("--broker", help="without one, seeds run only on files")
    parser.add_argument("--savepoints", action="store_true", help="rewind, move or grow each job")
    parser.add_argument("--edits", action="store_true", help="apply each pipeline to a running job")
    parser.add_argument("--reports", action="store_true", help="use sql, top and local windows")
    parser.add_argument("--second-broker", help="another cluster, for those that are moved")
    parser.add_argument("--dedupe", type=Path, help="plugins/dedupe, if it is built already")
    parser.add_argument("--jobs", type=int, default=8, help="how many seeds run at once")
    parser.add_argument("--keep-topics", action="store_true", help="those of seeds that fail")
    arguments = parser.parse_args()

    parent = Path(tempfile.mkdtemp(prefix="wasmill-oracle."))
    plugin = parent / "dedupe.wasm"
    if arguments.dedupe:
        shutil.copy(arguments.dedupe, plugin)
    else:
        build = [arguments.wasmill, "build", ROOT / "plugins/dedupe", "-o", plugin]
        subprocess.run(build, check=True)
    failed = []
    pool = ThreadPoolExecutor(arguments.jobs)
    try:
        runs = {pool.submit(check, seed, arguments, parent): seed for seed in arguments.seeds}
        for run in as_completed(runs):
            if error := run.exception():
                error.add_note(f"in seed {runs[run]}")
            if report := run.result():
                failed.append(runs[run])
            print(report or f"seed {runs[run]} agrees", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
    print(f"{len(runs) - len(failed)} of {len(runs)} seeds agree")
    if failed:
        print(f"these fail: {','.join(map(str, sorted(failed)))},")
    else:
        shutil.rmtree(parent)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
