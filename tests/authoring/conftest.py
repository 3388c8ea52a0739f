import json
from typing import NamedTuple

import pytest

from tests.support.project import Project
from wf.cli import run_command


class Said(NamedTuple):
    stdout: str
    stderr: str


class Author(Project):
    """A project whose `wf` runs inside the test's process, which spares each command its start-up."""

    def __init__(self, folder, home, model, capfd):
        super().__init__(folder, home, model)
        self._capfd = capfd

    def wf(self, *args, code=0):
        self._capfd.readouterr()
        exit_code = run_command(list(args))
        said = Said(*self._capfd.readouterr())
        assert code is None or exit_code == code, f"exit {exit_code}\n{said.stdout}\n{said.stderr}"
        assert "Internal error" not in said.stdout + said.stderr
        return said

    def dry_run(self, workflow, stubs=None, *args, code=0):
        self.write("flow.yaml", workflow)
        given = () if stubs is None else ("--stubs", str(self.write("flow.stubs.yaml", stubs)))
        return self.json("run", "flow.yaml", "--dry-run", *given, *args, code=code)

    def problems(self, fixture, target="flow.yaml"):
        """What `wf test` has against a fixture."""
        self.write("fixtures/one.stubs.yaml", fixture)
        document = json.loads(self.wf("test", target, "--json", code=None).stdout)
        (result,) = document["fixtures"]
        assert document["ok"] == result["passed"] == (not result["problems"])
        return result["problems"]


@pytest.fixture
def author(tmp_path, scratch_home, model, monkeypatch, capfd):
    made = Author(tmp_path.resolve() / "my prøject", scratch_home, model, capfd)
    monkeypatch.chdir(made.dir)
    for name, value in made.env.items():
        monkeypatch.setenv(name, value)
    yield made
    made.close()
