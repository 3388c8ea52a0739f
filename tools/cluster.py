"""Starts PostgreSQL, Temporal and two workers on this machine for a trial. Ctrl-C stops them and deletes their data."""

import os
import shlex
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from tests.support.postgres import PostgresServer  # noqa: E402
from tests.support.temporal import TemporalServer  # noqa: E402
from tests.support.workers import Worker, cluster_settings  # noqa: E402


@contextmanager
def services(folder: Path) -> Iterator[dict[str, str]]:
    """Yields the settings that lead to them."""
    with PostgresServer(folder / "postgres") as postgres, TemporalServer(folder / "temporal") as temporal:
        yield cluster_settings(postgres.url, temporal.address, folder / "files")


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="wf-cluster-")))
        settings = stack.enter_context(services(folder))
        workers = [Worker(folder / f"worker{number}", {**os.environ, **settings}) for number in (1, 2)]
        for worker in workers:
            stack.callback(worker.stop)
        for worker in workers:
            worker.wait_until_ready()
        print("The cluster is up. In another terminal:\n")
        for name, value in settings.items():
            print(f"  export {name}={shlex.quote(value)}")
        print(f"  {shlex.quote(str(Path(sys.executable).with_name('wf')))} run my.yaml --remote\n")
        print(f"The workers log to {folder}/worker*/worker.log. Ctrl-C stops everything.", flush=True)
        signal.pause()


if __name__ == "__main__":
    try:
        main()
    except FileNotFoundError as error:
        sys.exit(f"{error}. docs/cluster.md says where to get it.")
