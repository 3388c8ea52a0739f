"""The time from `wf run` to the first model request on `anthropic`, read at the scripted model."""

import sys
import time
from functools import partial
from statistics import median

from benchmarks.agents import prepare
from benchmarks.support import timing
from benchmarks.support.rows import Row, seconds
from benchmarks.support.scratch import Scratch, scratch_project
from tests.support.model_server import ModelServer

AFTER_A_STEP = "nodes: [{id: wait, bash: sleep 2}, {id: ask, depends_on: [wait], prompt: Go.}]"


def measure() -> list[Row]:
    with ModelServer() as model, scratch_project() as scratch:
        prepare(scratch, "anthropic", 1, model)
        scratch.write("after.yaml", AFTER_A_STEP)
        contenders = {
            "Importing the SDK alone": lambda: scratch.time(sys.executable, "-c", "import anthropic").wall,
            "The first request of a first node": partial(until_asked, scratch, model, "flow.yaml"),
            "The first request after a step of 2 s": partial(until_asked, scratch, model, "after.yaml"),
        }
        timing.interleave(contenders, 1)  # Python compiles a module when it is first imported.
        taken = timing.interleave(contenders, timing.rounds)
    return [(case, "", seconds(median(times))) for case, times in taken.items()]


def until_asked(scratch: Scratch, model: ModelServer, workflow: str) -> float:
    arrivals = []

    def answer(_: object) -> dict[str, object]:
        arrivals.append(time.perf_counter())
        return {"text": "done"}

    model.load([answer])
    began = time.perf_counter()
    scratch.wf("run", workflow)
    return arrivals[0] - began
