import json

import pytest

from tests.support.in_process import InProcess, run_here


class Author(InProcess):
    def _execute(self, args, timeout):
        """In the test's own folder and environment, which some tests change."""
        return run_here(self._capture, args)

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
