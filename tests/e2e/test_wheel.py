"""What users install is a wheel, where the other tests run an editable install."""

import subprocess
import sys
import zipfile

from hatchling.builders.wheel import WheelBuilder

from tests.docs.pages import ROOT

PLACES = {"src/wf/": "wf/", "docs/": "wf/manual/", "workflows/": "wf/bundled/"}


def test_the_wheel_has_all_that_wf_reads_and_finds_it(project, tmp_path):
    [wheel] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")
        packed = set(archive.namelist())
    for source, target in PLACES.items():
        files = (path for path in (ROOT / source).rglob("*") if path.is_file() and path.suffix != ".pyc")
        assert {f"{target}{path.relative_to(ROOT / source)}" for path in files} <= packed

    def wf(*args):
        env = {**project.env, "PYTHONPATH": str(tmp_path / "site")}
        return subprocess.check_output([sys.executable, "-m", "wf", *args], cwd=project.dir, env=env, text=True)

    assert wf("docs", "tutorial") == (ROOT / "docs/tutorial.md").read_text()
    assert str(tmp_path / "site/wf/bundled/best-of") in wf("list", "--json")
    assert "SKILL.md" in wf("init")
