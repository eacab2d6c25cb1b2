"""A `wasmill run` on Kafka, which can be stopped in several ways and started again."""

import json
import re
import shutil
import subprocess
import time
import urllib.request
from pathlib import Path
from typing import Any

SECONDS_MAX = 120
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Failed(Exception):
    """The host has ended or paused, or does not get on."""


class Host:
    def __init__(self, wasmill: Path, broker: str, folder: Path) -> None:
        self.wasmill, self.folder = wasmill, folder
        self.flags = [f"--brokers={broker}"]
        self.process: subprocess.Popen[bytes] | None = None
        self.starts = 0

    @property
    def log(self) -> Path:
        return self.folder / f"host-{self.starts}.log"

    def launch(self) -> None:
        self.starts += 1
        command = [str(self.wasmill), "run", "kafka.toml", *self.flags]
        command += ["--state-dir=state", "--listen=127.0.0.1:0"]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def move_to(self, broker: str, *flags: str) -> None:
        self.flags = [f"--brokers={broker}", *flags]
        self.lose_state()

    def call(self, *arguments: str) -> None:
        """Runs another command beside it."""
        command = [str(self.wasmill), *arguments]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)
        if done.returncode:
            raise Failed(f"`{' '.join(arguments)}` fails: {done.stderr}")

    def url(self) -> str | None:
        found = re.search(r"listening on (http://127\.0\.0\.1:\d+)\s", self.log.read_text())
        return found[1] if found else None

    def start(self) -> None:
        """Returns once it is ready."""
        self.launch()
        deadline = time.monotonic() + SECONDS_MAX
        while not self.status().get("ready"):
            if time.monotonic() > deadline:
                raise self.failure(f"is not ready after {SECONDS_MAX} s")
            time.sleep(0.2)

    def terminate(self) -> None:
        assert self.process
        self.process.terminate()
        try:
            code = self.process.wait(SECONDS_MAX)
        except subprocess.TimeoutExpired:
            raise self.failure(f"runs on {SECONDS_MAX} s after SIGTERM") from None
        if code:
            raise self.failure(f"exits with {code} on SIGTERM")

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()

    def lose_state(self) -> None:
        shutil.rmtree(self.folder / "state", ignore_errors=True)

    def status(self) -> dict[str, Any]:
        """Empty while it does not answer."""
        assert self.process
        if self.process.poll() is not None:
            raise self.failure(f"exits with {self.process.returncode}")
        if not (url := self.url()):
            return {}
        try:
            with HTTP.open(f"{url}/v1/status", timeout=10) as reply:
                status: dict[str, Any] = json.load(reply)
        except OSError:
            return {}
        for task in status["tasks"]:
            if task["phase"] == "paused":
                raise Failed(f"a task pauses: {json.dumps(task['error'])}")
        return status

    def has_read_all(self) -> bool:
        status = self.status()
        lags = (input["lag"] for task in status.get("tasks", []) for input in task["inputs"])
        return bool(status.get("ready")) and all(lag == 0 for lag in lags)

    def failure(self, what: str) -> Failed:
        return Failed("\n".join([f"the host {what}:", *self.log.read_text().splitlines()[-8:]]))
