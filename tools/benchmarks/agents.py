"""What wf adds to an agent node: a chain of them, beside the same prompts sent through the back end's own SDK.

The time of a node is read at the scripted model, from one request to the next, so start-up is left out on both sides.
"""

import json
import os
import shutil
import sys
import time
from functools import partial
from itertools import pairwise
from statistics import median
from unittest.mock import patch

from benchmarks.support import timing
from benchmarks.support.rows import Row, judged, seconds
from benchmarks.support.scratch import PATH, PROGRAMS, Scratch, scratch_project
from tests.providers.agents.backends import BACKENDS
from tests.support.model_server import ModelServer

NODES = {"anthropic": 50, "claude": 10, "codex": 10, "pi": 6}
LIMIT_MS = 50
CHUNKS = 10_000
CHUNK = "sixteen letters\n"


def measure() -> list[Row]:
    with ModelServer() as model:
        return [*(overhead(name, count, model) for name, count in NODES.items()), streaming(model)]


def overhead(name: str, count: int, model: ModelServer) -> Row:
    case, target = f"An agent node on `{name}`", f"under {LIMIT_MS} ms over the back end's own time"
    if missing := [program for program in BACKENDS[name].programs if not shutil.which(program, path=PATH)]:
        return case, target, f"not measured: `{missing[0]}` is not installed"
    with scratch_project() as scratch:
        prepare(scratch, name, count, model)
        commands = {
            "bare": (sys.executable, PROGRAMS / "bare_agent.py", name, str(count)),
            "wf": ("wf", "run", "flow.yaml", "--no-sandbox"),  # The group `sandbox` measures that.
        }
        contenders = {who: partial(gaps, scratch, model, count, command) for who, command in commands.items()}
        taken = timing.interleave(contenders, timing.slow_rounds())
    bare, whole = (median(gap for run in taken[who] for gap in run) for who in commands)
    added_ms = (whole - bare) * 1000
    return judged(case, target, f"{added_ms:+.0f} ms on {seconds(bare)}", added_ms < LIMIT_MS)


def gaps(scratch: Scratch, model: ModelServer, count: int, command: tuple[str, ...]) -> list[float]:
    arrivals = []

    def answer(_: object) -> dict[str, object]:
        arrivals.append(time.perf_counter())
        return {"text": "done", "repeat": True}

    model.load([answer])
    scratch.time(*command)
    if len(arrivals) != count:
        raise RuntimeError(f"{command} made {len(arrivals)} requests, not {count}")
    return [later - earlier for earlier, later in pairwise(arrivals)]


def streaming(model: ModelServer) -> Row:
    """A commit holds at least one event, so few events mean few commits."""
    with scratch_project() as scratch:
        prepare(scratch, "anthropic", 1, model)
        model.load([{"text": CHUNK * CHUNKS}])
        scratch.wf("run", "flow.yaml")
        scratch.wf("logs", "last", "--format", "jsonl")
        written = sum(json.loads(line)["type"] == "provider_event" for line in scratch.stdout.splitlines())
    case = f"A reply streamed in {CHUNKS:,} chunks"
    return judged(case, "no commit for each", f"events stored: {written}", 0 < written < CHUNKS / 100)


def prepare(scratch: Scratch, name: str, count: int, model: ModelServer) -> None:
    with patch.dict(os.environ, PATH=PATH):
        scratch.env |= BACKENDS[name].environment(scratch.home, model.url)
    lines = [f"provider: {name}", "nodes:"]
    for number in range(count):
        after = f"n{number - 1}" if number else ""
        lines.append(f"  - {{id: n{number}, prompt: Go., context: fresh, depends_on: [{after}]}}")
    scratch.write("flow.yaml", "\n".join(lines))
