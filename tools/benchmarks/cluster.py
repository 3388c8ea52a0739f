"""A fan-out of child runs on one worker and on four, with PostgreSQL and Temporal on this machine too."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import psutil
from cluster import services

from benchmarks.support.rows import Row, judged, seconds
from benchmarks.support.scratch import Scratch, scratch_project
from tests.support.workers import Worker

SLOTS = 4
FAN_OUT = """\
nodes:
  - id: each
    workflow: child.yaml
    fan_out: {{items: '{items}', max_parallel: all, join: all_success}}
"""


def measure() -> list[Row]:
    took = {}
    for count in (1, 4):
        with cluster_of(count) as (scratch, _):
            took[count] = fan_out(scratch, 200, "sleep 2")
    speed_up = took[1] / took[4]
    case = f"200 children that sleep 2 s, {SLOTS} slots a worker"
    measured = f"{speed_up:.2f}x ({seconds(took[1])} on one, {seconds(took[4])} on four)"
    return [judged(case, "four workers 3.2x as fast as one", measured, speed_up >= 3.2)]


@contextmanager
def cluster_of(count: int) -> Iterator[tuple[Scratch, list[Worker]]]:
    with scratch_project() as scratch, services(scratch.home) as settings, ExitStack() as stack:
        scratch.env |= settings
        workers = [Worker(scratch.home / f"worker{number}", scratch.env, f"--slots={SLOTS}") for number in range(count)]
        for worker in workers:
            stack.callback(worker.kill)
        yield scratch, [worker.wait_until_ready() for worker in workers]


def fan_out(scratch: Scratch, children: int, command: str) -> float:
    scratch.write("child.yaml", f"mutates_checkout: false\nnodes: [{{id: work, bash: {json.dumps(command)}}}]\n")
    scratch.write("flow.yaml", FAN_OUT.format(items=list(range(children))))
    return scratch.wf("run", "flow.yaml", "--remote").wall


def peak_mb(worker: Worker) -> float:
    """Linux keeps the peak; elsewhere this is the size now."""
    try:
        with open(f"/proc/{worker.process.pid}/status") as status:
            return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1000
    except OSError:
        return psutil.Process(worker.process.pid).memory_info().rss / 1e6
