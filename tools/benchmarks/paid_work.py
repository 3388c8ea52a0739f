"""Model requests paid for over those needed, for a job of 40 tool calls that meets refusals or kills.

The scripted model knows how far the job has got only from the conversation that it is sent, as a real one does.
"""

import json
import os
import subprocess
from typing import Any
from unittest.mock import patch

from benchmarks.support.rows import Row, judged
from benchmarks.support.scratch import PATH, Scratch, scratch_project
from tests.providers.agents.backends import BACKENDS
from tests.support.model_server import ModelServer

TOOL_CALLS = 40
NEEDED = TOOL_CALLS + 1
REFUSED_EVERY = 8
KILLED_AT = (10, 20, 30)
"""The runner dies while these requests are in flight, so each is paid for and its reply is lost."""


class Job:
    def __init__(self, provider: str, scratch: Scratch, has_refusals: bool) -> None:
        self._backend, self._scratch, self._has_refusals = BACKENDS[provider], scratch, has_refusals
        self._runner: subprocess.Popen[bytes] | None = None
        self.sent = self.paid = 0

    def answer(self, body: dict[str, Any]) -> dict[str, Any]:
        self.sent += 1
        if self._has_refusals and self.sent % REFUSED_EVERY == 0:
            return {"status": 429, "headers": {"retry-after": "1"}, "repeat": True}
        self.paid += 1
        if self._runner and not self._has_refusals and self.paid in KILLED_AT:
            self._runner.kill()
            return {"silent": True, "repeat": True}
        said = json.dumps(body.get("messages") or body["input"])
        done = said.count('"type": "tool_result"') + said.count('"type": "function_call_output"')
        step = self._backend.shell(f"echo {done} >> marks") if done < TOOL_CALLS else {"text": "Done"}
        return {**step, "repeat": True}

    def finish(self) -> None:
        kills = 0 if self._has_refusals else len(KILLED_AT)
        for command in (("run", "flow.yaml"), *[("resume", "last")] * kills):
            scratch, quiet = self._scratch, subprocess.DEVNULL
            self._runner = subprocess.Popen(
                ("wf", *command),
                cwd=scratch.project,
                env=scratch.env,
                stdin=quiet,
                stdout=quiet,
                stderr=subprocess.PIPE,
            )
            progress = self._runner.communicate()[1].decode()
        if self._runner and self._runner.returncode:
            raise RuntimeError(f"The job did not complete:\n{progress[-2000:]}")


def measure() -> list[Row]:
    return [case(provider, refusals) for refusals in (True, False) for provider in ("anthropic", "claude", "codex")]


def case(provider: str, has_refusals: bool) -> Row:
    with scratch_project() as scratch, ModelServer() as model:
        with patch.dict(os.environ, PATH=PATH):
            scratch.env |= BACKENDS[provider].environment(scratch.home, model.url)
        scratch.write("flow.yaml", f"provider: {provider}\nnodes: [{{id: job, prompt: Work.}}]")
        job = Job(provider, scratch, has_refusals)
        model.load([job.answer])
        job.finish()
        commands = len((scratch.project / "marks").read_text().split())
    most = NEEDED + (0 if has_refusals else len(KILLED_AT))
    trouble = "every eighth request refused" if has_refusals else "three kills"
    measured = f"{job.paid / NEEDED:.2f} ({job.paid} of {NEEDED}; {commands} commands run)"
    return judged(f"`{provider}`, {trouble}", f"{most / NEEDED:.2f}", measured, job.paid <= most)
