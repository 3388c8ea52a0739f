"""What the sandbox adds to an agent node and to a tool's command: the same run with and without `--no-sandbox`.

It uses the mechanism that wf picks here, so take bubblewrap off PATH to measure Landlock.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.agents import prepare
from benchmarks.support import timing
from benchmarks.support.rows import Row, judged
from benchmarks.support.scratch import Scratch, scratch_project
from tests.support.model_server import ModelServer

COUNT = 50
NODE_LIMIT_MS, COMMAND_LIMIT_MS = 50, 10


def measure() -> list[Row]:
    with ModelServer() as model:
        return [
            added(model, "an agent node that runs one command", nodes=COUNT, commands=1, limit_ms=NODE_LIMIT_MS),
            added(model, "each command of an agent", nodes=1, commands=COUNT, limit_ms=COMMAND_LIMIT_MS),
        ]


def added(model: ModelServer, case: str, nodes: int, commands: int, limit_ms: int) -> Row:
    with scratch_project() as scratch:
        prepare(scratch, "anthropic", nodes, model)
        scratch.time("git", "init", "-q")
        model.load([worker(commands)])
        mechanism = mechanism_of(scratch)
        run = partial(scratch.wf, "run", "flow.yaml")
        taken = timing.interleave({"on": run, "off": partial(run, "--no-sandbox")}, timing.rounds)
    on, off = timing.typical(taken["on"]), timing.typical(taken["off"])
    cpu_ms, wall_ms = ((more - less) * 1000 / COUNT for more, less in ((on.cpu, off.cpu), (on.wall, off.wall)))
    measured = f"CPU {cpu_ms:+.1f} ms, wall {wall_ms:+.1f} ms"
    return judged(f"Under {mechanism}, {case}", f"under {limit_ms} ms more CPU", measured, cpu_ms < limit_ms)


def worker(commands: int) -> Callable[[dict[str, Any]], dict[str, Any]]:
    def step(body: dict[str, Any]) -> dict[str, Any]:
        is_done = len(body["messages"]) > 2 * commands
        return {"repeat": True, **({"text": "done"} if is_done else {"tool": "Bash", "input": {"command": "true"}})}

    return step


def mechanism_of(scratch: Scratch) -> str:
    scratch.wf("doctor", "--json")
    return str(next(check["name"] for check in json.loads(scratch.stdout)["checks"] if check["group"] == "sandbox"))
