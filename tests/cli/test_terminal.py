"""On a terminal, `run` shows live progress and asks its questions in place."""

import os
import pty
import select
import signal
import subprocess
from contextlib import suppress

import psutil
import pytest

from tests.support.processes import eventually


class Terminal:
    def __init__(self, project, workflow, *arguments):
        project.write("flow.yaml", workflow)
        self._keyboard, screen = pty.openpty()
        self.process = subprocess.Popen(
            ["wf", "run", "flow.yaml", *arguments],
            cwd=project.dir,
            env={**project.env, "TERM": "xterm", "COLUMNS": "120"},
            start_new_session=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), screen),
        )
        project.background.append(self.process)
        os.close(screen)
        self.shown, self._read_up_to = b"", 0

    def expect(self, text, then_type=None):
        def has_appeared():
            with suppress(OSError):
                if select.select([self._keyboard], [], [], 0)[0]:
                    self.shown += os.read(self._keyboard, 1 << 16)
            return text.encode() in self.shown[self._read_up_to :]

        eventually(has_appeared, 60)
        self._read_up_to = self.shown.index(text.encode(), self._read_up_to) + len(text)
        if then_type is not None:
            os.write(self._keyboard, f"{then_type}\n".encode())

    def ends(self, last_words):
        self.expect(last_words)
        code = self.process.wait(60)
        os.close(self._keyboard)
        assert self.shown.rfind(b"\x1b[?25h") > self.shown.rfind(b"\x1b[?25l"), "the cursor was left hidden"
        return code


def test_a_running_agent_shows_its_tokens_and_its_tool(project):
    project.model.load([{"tool": "Bash", "input": {"command": "until [ -e go ]; do sleep 0.02; done"}}, {"text": "ok"}])
    terminal = Terminal(project, "nodes: [{id: worker, prompt: Hi}]")
    terminal.expect("Bash until")
    assert b"worker" in (row := terminal.shown.rpartition(b"Bash until")[0][-120:]) and b"100 out" in row
    project.write("go")
    assert terminal.ends("of flow: completed") == 0


def test_questions_are_asked_in_place_until_an_answer_fits(project):
    terminal = Terminal(
        project,
        """
        nodes:
        - {id: gate, approval: {message: 'Ship [bold]it?', capture_response: true}}
        - {id: pick, depends_on: [gate], wait: {attention: Where?, form: multi_select, options: [{id: a}, {id: b}]}}
        """,
    )
    terminal.expect("Ship [bold]it?")
    for typed in ("looks fine", "y", "b, a"):
        terminal.expect("later): ", typed)
    terminal.expect("Comment, if any: ", "")
    assert terminal.ends("of flow: completed") == 0
    run = project.get()
    assert (run.output("gate"), run.output("pick")) == ("looks fine", '{"decisions":["b","a"],"text":""}')


@pytest.mark.parametrize("how", ["interrupt", "end of file", "--json"])
def test_a_question_can_be_left_for_later(project, how):
    terminal = Terminal(project, "nodes: [{id: gate, approval: {message: Go?}}]", *[how] * how.startswith("-"))
    if how != "--json":
        terminal.expect("later): ", "\x04" if how == "end of file" else None)
    if how == "interrupt":
        # Python's `input` misses a signal that comes in the instant between its prompt and its read.
        eventually(lambda: psutil.Process(terminal.process.pid).status() == psutil.STATUS_SLEEPING)
        terminal.process.send_signal(signal.SIGINT)
    assert (terminal.ends("wf approve"), project.get().status) == (3, "paused")
