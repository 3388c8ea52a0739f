"""The tools that wf is compared with. They are installed on first use, in an environment of their own."""

import json
import subprocess
import sys
from collections.abc import Callable
from functools import partial

from uv import find_uv_bin

from benchmarks.support import shapes
from benchmarks.support.scratch import PROGRAMS, ROOT, Scratch
from benchmarks.support.timing import Sample

PACKAGES = ("go-task-bin", "langgraph", "langgraph-checkpoint-sqlite", "dbos")
ENVIRONMENT = ROOT / ".tools/peers"
PYTHON = ENVIRONMENT / "bin/python"
MAKE = ("make", "--no-builtin-rules", f"-j{shapes.WIDTH}")


def install() -> str:
    """The packages with their versions."""
    uv = find_uv_bin()
    if not PYTHON.exists():
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, ENVIRONMENT], check=True)
    subprocess.run([uv, "pip", "install", "--quiet", "--python", PYTHON, *PACKAGES], check=True)
    listed = json.loads(subprocess.check_output([uv, "pip", "list", "--quiet", "--python", PYTHON, "--format=json"]))
    return ", ".join(f"{each['name']} {each['version']}" for each in listed if each["name"] in PACKAGES)


def contenders(scratch: Scratch, chains: shapes.Chains) -> dict[str, Callable[[], Sample]]:
    """Writes the graph for every peer, and gives the ways to run it."""
    scratch.write("Makefile", shapes.makefile(chains))
    scratch.write("Taskfile.yml", shapes.taskfile(chains))
    scratch.write("chains.json", json.dumps(chains))
    width = str(shapes.WIDTH)
    commands = {
        "make": MAKE,
        "Task": (ENVIRONMENT / "bin/task", "--concurrency", width),
        "LangGraph": (PYTHON, PROGRAMS / "run_langgraph.py", "chains.json", width),
        "DBOS": (PYTHON, PROGRAMS / "run_dbos.py", "chains.json", width),
    }
    return {name: partial(scratch.time, *command) for name, command in commands.items()}


def warm_up(scratch: Scratch) -> None:
    """Lets each peer create its database and compile its modules, and checks that it really runs a graph in order."""
    log = scratch.project / "ran"
    for name, run in contenders(scratch, [["echo a >> ran", "echo b >> ran"], ["echo c >> ran"]]).items():
        log.write_text("")
        run()
        if "".join(log.read_text().split()) not in ("abc", "acb", "cab"):
            raise RuntimeError(f"{name} did not run each command once and in order: {log.read_text()!r}")
