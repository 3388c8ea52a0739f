"""Fixtures for every test. No test sees the developer's home, keys or git identity."""

import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.model_server import ModelServer
from tests.support.project import Project

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

ROOT = Path(__file__).resolve().parents[1]
PRIVATE_PREFIXES = ("ANTHROPIC_", "CLAUDE", "OPENAI_", "CODEX_", "GEMINI_", "GIT_", "ARCHON_", "XDG_", "WF_")
# `make` installs the programs that tests need under .tools; `wf` and `uv` sit beside the interpreter.
PROGRAM_DIRS = (Path(sys.executable).parent, ROOT / ".tools/node_modules/.bin", ROOT / ".tools/bin")
os.environ["PATH"] = os.pathsep.join([*map(str, PROGRAM_DIRS), os.environ["PATH"]])
# A shell ignores SIGINT in a background job. Every `wf` that a test interrupts would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than xdist would start, since many tests wait for a process, a timer or a browser."""
    return (yield) + 1


@pytest.fixture(autouse=True)
def scratch_home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.startswith(PRIVATE_PREFIXES) and not name.startswith("WF_TEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("WF_HOME", str(home / ".wf"))
    return home


@pytest.fixture
def model():
    with ModelServer() as server:
        yield server


@pytest.fixture
def project(tmp_path, scratch_home, model):
    """An empty working directory in which to run the installed `wf`, with the scripted model as its provider."""
    made = Project(tmp_path / "my prøject", scratch_home, model)
    yield made
    made.close()
