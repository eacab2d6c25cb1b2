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
        self.command = [str(wasmill), "run", "kafka.toml", f"--brokers={broker}"]
        self.command += ["--state-dir=state", "--listen=127.0.0.1:0"]
        self.folder = folder
        self.process: subprocess.Popen[bytes] | None = None
        self.starts = 0

    @property
    def log(self) -> Path:
        return self.folder / f"host-{self.starts}.log"

    def start(self) -> None:
        """Returns once it is ready."""
        self.starts += 1
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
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
        url = re.search(r"listening on (http://127\.0\.0\.1:\d+)\s", self.log.read_text())
        if not url:
            return {}
        try:
            with HTTP.open(f"{url[1]}/v1/status", timeout=10) as reply:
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
