"""The benchmark's instruments. Nothing here judges a time."""

import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from tests.support.programs import require

TOOLS = Path(__file__).resolve().parents[2] / "tools"


@pytest.fixture
def support(monkeypatch):
    monkeypatch.syspath_prepend(TOOLS)
    return lambda name: import_module(f"benchmarks.support.{name}")


@pytest.fixture
def scratch(support):
    with support("scratch").scratch_project() as made:
        yield made


def test_wf_and_make_are_given_the_same_graph(support, scratch):
    require("make")
    shapes, chains = support("shapes"), [["echo a >> one", "echo b >> one"], ["echo c >> two"]]
    scratch.write("flow.yaml", shapes.workflow(chains))
    scratch.write("Makefile", shapes.makefile(chains))
    scratch.wf("run", "flow.yaml")
    scratch.time(*support("peers").MAKE)
    assert [(scratch.project / name).read_text() for name in ("one", "two")] == ["a\nb\na\nb\n", "c\nc\n"]


def test_a_failed_command_is_not_a_sample(scratch):
    with pytest.raises(RuntimeError, match="exited with 3"):
        scratch.time("bash", "-c", "exit 3")


def test_peak_memory_is_the_commands_and_not_the_benchmarks(scratch):
    assert scratch.time("true").peak_mb < 30 < 100 < scratch.time(sys.executable, "-c", "b'x' * 10**8").peak_mb


def test_a_ratio_is_the_median_over_rounds_and_a_miss_is_marked(support):
    slow, quick = ([support("timing").Sample(wall, 0, 0) for wall in walls] for walls in ((2, 30, 4), (1, 10, 4)))
    assert support("rows").compared("case", slow, quick, "make", 1.5)[1:] == (
        "1.5x make",
        "2.00x (4.00 s, CPU 0 ms, 0 MB): **missed**",
    )


def test_an_unknown_group_is_refused_with_the_known_ones():
    done = subprocess.run([sys.executable, TOOLS / "bench.py", "nope"], capture_output=True, text=True)
    assert done.returncode == 2 and "startup" in done.stderr
