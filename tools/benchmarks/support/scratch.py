"""A throwaway project and home, in which commands see none of the user's settings or keys."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.support.timing import Sample

ROOT = Path(__file__).resolve().parents[3]
PROGRAMS = ROOT / "tools/benchmarks/programs"
PATH = os.pathsep.join([str(Path(sys.executable).parent), str(ROOT / ".tools/node_modules/.bin"), os.environ["PATH"]])


class Scratch:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.project, self.home = folder / "project", folder / "home"
        self.project.mkdir()
        self.home.mkdir()
        self.env = {"PATH": PATH, "LANG": "C.UTF-8", "HOME": str(self.home)}
        self._homes = 0
        self.forget()

    def forget(self) -> None:
        """Moves to a new WF_HOME, so that the next command finds no database and no cached parse."""
        self._homes += 1
        self.wf_home = self._folder / f"wf-home-{self._homes}"
        self.env["WF_HOME"] = str(self.wf_home)

    def write(self, name: str, text: str) -> None:
        path = self.project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")

    def time(self, *command: str | Path, code: int = 0) -> Sample:
        """Raises unless the command exits with `code`: the time of a failure is not a result."""
        result = self._folder / "result"
        stopwatch = [sys.executable, "-I", "-S", PROGRAMS / "stopwatch.py", result, *command]
        with (self._folder / "stdout").open("wb") as out, (self._folder / "stderr").open("wb") as err:
            done = subprocess.run(
                stopwatch, cwd=self.project, env=self.env, stdin=subprocess.DEVNULL, stdout=out, stderr=err
            )
        if done.returncode:
            raise RuntimeError(f"{command[0]} could not be started:\n{self.stderr[-2000:]}")
        exit_code, wall, cpu, peak_bytes = map(float, result.read_text().split())
        if exit_code != code:
            words = " ".join(map(str, command))
            raise RuntimeError(f"`{words}` exited with {exit_code:g}, not {code}:\n{self.stderr[-2000:]}")
        return Sample(wall, cpu, peak_bytes / 1e6)

    def wf(self, *arguments: str, code: int = 0) -> Sample:
        return self.time("wf", *arguments, code=code)

    def first_wf(self, *arguments: str, code: int = 0) -> Sample:
        self.forget()
        return self.wf(*arguments, code=code)

    @property
    def stdout(self) -> str:
        """Of the last command."""
        return (self._folder / "stdout").read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return (self._folder / "stderr").read_text(errors="replace")


@contextmanager
def scratch_project() -> Iterator[Scratch]:
    with TemporaryDirectory(prefix="wf-bench-") as folder:
        yield Scratch(Path(folder).resolve())
