"""Deliveries must each give one run, whatever becomes of the server, and triggers must cost nothing while idle."""

import hmac
import http.client
import json
import sqlite3
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import accumulate

import psutil

from benchmarks.support.rows import Row, judged, seconds
from benchmarks.support.scratch import Scratch, scratch_project

SECRET = "secret-for-the-benchmark"
CAPACITY = 4
SENDERS = 4
IDLE_SECONDS = 60
STALL_SECONDS = 120
WORK = f"""
on:
  webhook: {{secret: HOOK_SECRET, inputs: {{n: number}}}}
inputs: {{n: {{required: true}}}}
resource: {{name: bench, capacity: {CAPACITY}}}
nodes: [{{id: a, bash: echo $INPUTS.n >> ~/trail; sleep 0.1; echo out >> ~/trail}}]
"""
IDLE_TRIGGERS = (
    "schedule: [{cron: '0 0 29 2 *', timezone: Europe/Berlin}]",
    "webhook: {secret: HOOK_SECRET}",
    "poll: {every: 5m, bash: 'echo []', key: id}",
)


def measure() -> list[Row]:
    return [*deliveries(1000), idle_server(100)]


class Server:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self.start()

    def start(self) -> None:
        command, env = ["wf", "serve", "--triggers", "--port", "0"], {**self._scratch.env, "HOOK_SECRET": SECRET}
        self.process = subprocess.Popen(
            command, cwd=self._scratch.project, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        self.address = self.process.stdout.readline().split("/")[2]

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()

    def deliver(self, number: int) -> None:
        """Tries until it is acknowledged, as a sender that redelivers would."""
        body, deadline = json.dumps({"number": number}).encode(), time.monotonic() + STALL_SECONDS
        signature = "sha256=" + hmac.new(SECRET.encode(), body, "sha256").hexdigest()
        while time.monotonic() < deadline:
            connection = http.client.HTTPConnection(self.address, timeout=60)
            with suppress(OSError, http.client.HTTPException), closing(connection):
                headers = {"X-Hub-Signature-256": signature, "X-GitHub-Delivery": str(number)}
                connection.request("POST", "/hooks/work", body, headers)
                if (reply := connection.getresponse()).status not in (200, 202):
                    raise RuntimeError(f"Delivery {number} got {reply.status}: {reply.read()!r}")
                return
            time.sleep(0.1)
        raise RuntimeError(f"Delivery {number} was never acknowledged.")


def commit(scratch: Scratch) -> None:
    identity = ("-c", "user.name=Bench", "-c", "user.email=bench@example.invalid")
    for arguments in (("init", "-b", "main"), ("add", "."), (*identity, "commit", "-m", "Add workflows")):
        scratch.time("git", *arguments)


def statuses(scratch: Scratch) -> Counter[str]:
    with closing(sqlite3.connect(scratch.wf_home / "wf.db", timeout=60)) as database:
        return Counter(dict(database.execute("SELECT status, COUNT(*) FROM runs GROUP BY status")))


def drivers(scratch: Scratch) -> int:
    """Without their forks that have yet to become other programs."""
    found = psutil.process_iter(["cmdline", "cwd", "ppid"])
    ours = [p for p in found if "wf.runs.detach" in (p.info["cmdline"] or ()) and p.info["cwd"] == str(scratch.project)]
    return sum(each.info["ppid"] not in {p.pid for p in ours} for each in ours)


def deliveries(count: int) -> list[Row]:
    with scratch_project() as scratch:
        scratch.write(".wf/workflows/work.yaml", WORK)
        commit(scratch)
        with closing(Server(scratch)) as server, ThreadPoolExecutor(SENDERS) as senders:
            began = time.monotonic()
            sent = [senders.submit(server.deliver, number // 2) for number in range(2 * count)]
            for third in (1, 2):
                sent[len(sent) * third // 3].result()
                server.close()
                server.start()
            for each in sent:
                each.result()
            acknowledged = time.monotonic() - began
            most_waiting, most_drivers = drain(scratch)
            total, ended = time.monotonic() - began, statuses(scratch)
        trail = (scratch.home / "trail").read_text().split()
    is_exact = ended == {"completed": count} and sorted(int(n) for n in trail if n != "out") == list(range(count))
    at_once = max(accumulate(-1 if word == "out" else 1 for word in trail))
    outcome = f"{ended.total():,} runs, {ended['completed']:,} completed, {trail.count('out'):,} steps"
    processes = f"at most {most_drivers} processes, with up to {most_waiting:,} waiting"
    return [
        judged(f"{count:,} deliveries, each twice, server killed twice", f"{count:,} runs", outcome, is_exact),
        ("Until all were acknowledged, and all had run", "", f"{seconds(acknowledged)}, {seconds(total)}"),
        judged("Steps at the same time", f"at most {CAPACITY}", str(at_once), at_once <= CAPACITY),
        # One that has given up its slot takes a moment to exit. None at all would mean that the count is blind.
        judged("Runs that wait", "no process", processes, 0 < most_drivers <= 2 * CAPACITY),
    ]


def drain(scratch: Scratch) -> tuple[int, int]:
    """Waits for every run to end. Returns the most that waited, and the most processes that drove runs."""
    most_waiting = most_drivers = 0
    last, moved_at = statuses(scratch), time.monotonic()
    while last["pending"] or last["running"]:
        most_waiting, most_drivers = max(most_waiting, last["pending"]), max(most_drivers, drivers(scratch))
        time.sleep(1)
        if (now := statuses(scratch)) != last:
            last, moved_at = now, time.monotonic()
        elif time.monotonic() - moved_at > STALL_SECONDS:
            raise RuntimeError(f"The queue has stalled: {dict(last)}")
    return most_waiting, most_drivers


def idle_server(count: int) -> Row:
    with scratch_project() as scratch:
        for number in range(count):
            trigger = IDLE_TRIGGERS[number % len(IDLE_TRIGGERS)]
            scratch.write(f".wf/workflows/w{number}.yaml", f"on: {{{trigger}}}\nnodes: [{{id: a, bash: 'true'}}]\n")
        commit(scratch)
        with closing(Server(scratch)) as server:
            time.sleep(10)  # Every poll runs once at the start.
            process = psutil.Process(server.process.pid)
            before = sum(process.cpu_times()[:4])
            time.sleep(IDLE_SECONDS)
            share = (sum(process.cpu_times()[:4]) - before) / IDLE_SECONDS
    return judged(f"An idle server with {count} triggers", "under 2% of a core", f"{share:.2%}", share < 0.02)
