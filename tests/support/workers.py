"""`wf worker` processes, each with a home of its own, for tests and tools."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

START_SECONDS = 90


def cluster_settings(database_url, temporal_address, artifacts):
    return {
        "WF_DATABASE_URL": database_url,
        "WF_TEMPORAL_ADDRESS": temporal_address,
        "WF_ARTIFACTS_URL": str(artifacts),
    }


class Worker:
    """Its nodes see its folder's name as $WORKER."""

    def __init__(self, folder, env, *options):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.name, self.log, self.home = self.folder.name, self.folder / "worker.log", self.folder / ".wf"
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                [os.path.join(os.path.dirname(sys.executable), "wf"), "worker", *options],
                cwd=self.folder,
                env={"HOME": str(self.folder), **env, "WF_HOME": str(self.home), "WORKER": self.name},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def wait_until_ready(self):
        deadline = time.monotonic() + START_SECONDS
        while "Taking up to" not in self.log.read_text():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The worker did not start:\n{self.log.read_text()}")
            time.sleep(0.05)
        return self

    def stop(self):
        """As a service manager would. Returns the exit code."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(90)

    def kill(self):
        self.process.kill()
        self.process.wait()
