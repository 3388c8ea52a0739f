"""A real Temporal development server on free loopback ports, for tests and tools."""

import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

START_SECONDS = 90


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class TemporalServer:
    """Keeps its state in `folder`, so it can be stopped and started again."""

    def __init__(self, folder):
        self._program = shutil.which("temporal")
        if self._program is None:
            raise FileNotFoundError("Temporal is not installed: the `temporal` program was not found")
        self._folder = Path(folder).resolve()
        self._folder.mkdir(parents=True, exist_ok=True)
        self._log = self._folder / "temporal.log"
        self._env = {"HOME": str(self._folder), "PATH": os.environ["PATH"], "TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        self._port = free_port()
        self.address = f"127.0.0.1:{self._port}"
        self._process = None

    def start(self):
        options = ["--ip", "127.0.0.1", "--port", str(self._port), "--headless", "--log-level", "error"]
        options += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
        storage = ["--db-filename", self._folder / "temporal.db", "--sqlite-pragma", "synchronous=off"]
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [self._program, "server", "start-dev", *options, *storage],
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        deadline = time.monotonic() + START_SECONDS
        while self.cli("workflow", "list", "--limit", "1").returncode != 0:
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"Temporal did not start:\n{self._log.read_text()}")
            time.sleep(0.2)
        return self

    def stop(self):
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def cli(self, *arguments):
        command = [self._program, *arguments, "--address", self.address]
        return subprocess.run(command, env=self._env, capture_output=True, text=True, timeout=60)

    def __enter__(self):
        return self.start()

    def __exit__(self, *exc):
        self.stop()
