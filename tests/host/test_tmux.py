"""Each window has a tmux server of its own, on a socket that its test made."""

import asyncio
import os
import pty
import subprocess
import uuid

import psutil
import pytest

from tests.support.processes import eventually, running
from tests.support.programs import require
from wf.errors import WfError
from wf.host.processes.tmux import attach_argv, start_window

RUNNER = """
import asyncio, os, sys, uuid
from wf.host.processes.process_tree import Guardian
from wf.host.processes.tmux import start_window
async def main():
    tree = Guardian().watch(str(uuid.uuid4()))
    argv, env = ["sh", "-c", sys.argv[1]], os.environ | tree.env
    await (await start_window(tree, argv, ".", env, "out", "err", "node", "run", ".")).wait()
asyncio.run(main())
"""


@pytest.fixture
def tree(guardian):
    return guardian.watch(str(uuid.uuid4()))


@pytest.fixture
def in_window(tree, folder):
    """Runs a program to its end, awaiting `meanwhile(window)` first, and checks that the server went with it."""
    require("tmux")

    async def scenario(argv, meanwhile, env, sockets):
        files = str(folder / "out"), str(folder / "err")
        env = os.environ | tree.env | env
        window = await start_window(tree, argv, str(folder), env, *files, "a.b:#{pid};", "0123456789", str(sockets))
        server = psutil.Process(window.pid).parent()
        if meanwhile:
            await meanwhile(window)
        status = await window.wait()
        eventually(lambda: not running(server))
        assert not os.path.exists(os.path.dirname(window.address["socket"]))
        return status

    def run(*argv, meanwhile=None, env=None, sockets=folder):
        return asyncio.run(scenario(argv, meanwhile, env or {}, sockets))

    return run


def tmux(window, command, *args):
    argv = ["tmux", "-S", window.address["socket"], command, "-t", window.address["window_id"], *args]
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout


def test_a_node_has_a_terminal_its_values_and_its_real_status(in_window, folder):
    value = "é; #{pid} $(touch ran) 'x' " + "y" * 400
    script = '[ -t 0 ] && [ -t 1 ] && pwd && echo "$VALUE" && echo "$1"; exit 42'
    assert in_window("sh", "-c", script, "sh", ";", env={"VALUE": value}) == 42
    assert (folder / "out").read_text() == f"{folder}\n{value}\n;\n"


def test_output_that_scrolled_away_is_kept(in_window, folder):
    assert in_window("seq", "5000") == 0
    assert (folder / "out").read_text().split() == [str(number) for number in range(1, 5001)]


def test_a_folder_too_deep_for_a_socket(in_window, folder):
    deep = folder / ("x" * 120)
    deep.mkdir()
    assert in_window("true", sockets=deep) == 0
    assert not list(deep.iterdir())


def test_a_person_can_attach_and_type(in_window, started, folder):
    ours, theirs = pty.openpty()

    async def attach(window):
        assert window.address["session"] == "wf-01234567"
        terminal = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        started.popen(attach_argv(window.address), env=os.environ | {"TERM": "xterm"}, **terminal)
        await asyncio.to_thread(eventually, lambda: tmux(window, "list-clients"))
        os.write(ours, b"hello\r")

    try:
        assert in_window("sh", "-c", 'read line; echo "got $line"', meanwhile=attach) == 0
    finally:
        os.close(ours)
        os.close(theirs)
    assert "got hello" in (folder / "out").read_text()


def test_ctrl_c_in_the_window_is_for_the_node(in_window, started):
    async def interrupt(window):
        await asyncio.to_thread(started.find, "node")
        tmux(window, "send-keys", "C-c")

    assert in_window("sh", "-c", "echo $$ > node.pid; exec sleep 60", meanwhile=interrupt) == 130


def test_closing_the_window_fails_the_node_and_ends_it(in_window, started, folder):
    found = []

    async def close(window):
        found.append(await asyncio.to_thread(started.find, "node"))
        tmux(window, "kill-window")

    script = "trap '' HUP; sh -c 'echo $$ > node.pid; exec sleep 60' & wait"
    assert in_window("sh", "-c", script, meanwhile=close) == 129
    assert not running(found[0])
    assert "window was closed" in (folder / "err").read_text()


@pytest.mark.parametrize(("trap", "status"), [("", 143), ("trap '' TERM HUP;", 137)])
def test_ending_the_ward_keeps_the_screen(in_window, tree, started, folder, trap, status):
    async def end(window):
        node = await asyncio.to_thread(started.find, "node")
        await tree.end()
        assert not running(node)

    assert in_window("sh", "-c", f"{trap} echo so far; echo $$ > node.pid; exec sleep 60", meanwhile=end) == status
    assert (folder / "out").read_text() == "so far\n"


def test_kill_9_of_the_runner_takes_the_window_and_its_server(started, folder):
    require("tmux")
    runner = started.python(RUNNER, "echo so far; echo $$ > node.pid; exec sleep 60")
    node = started.find("node")
    doomed = [node, node.parent(), node.parent().parent()]
    assert doomed[-1].name().startswith("tmux")
    runner.kill()
    eventually(lambda: not any(map(running, doomed)), seconds=5)
    assert (folder / "out").read_text() == "so far\n"


def test_a_missing_program_is_named(in_window, folder):
    assert in_window("no-such-program") == 127
    assert "no-such-program" in (folder / "err").read_text()


def test_missing_tmux_is_named(tree, folder, monkeypatch):
    monkeypatch.setenv("PATH", str(folder))
    with pytest.raises(WfError, match="needs tmux") as raised:
        asyncio.run(start_window(tree, ["true"], str(folder), {}, "out", "err", "node", "run", str(folder)))
    assert raised.value.code == "tmux_missing"
