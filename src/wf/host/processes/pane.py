"""The first process in a node's tmux window: it runs the node, saves the screen, and takes the server down with it.

The runner sends the job over a socket, and only once this process is under the attempt's tree. So no value passes
through tmux, `ps` or the disk, and a runner that dies while the window opens leaves nothing running.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import suppress
from types import FrameType
from typing import Any

FOLDER_VARIABLE = "WF_PANE_FOLDER"
TMUX_VARIABLE = "WF_PANE_TMUX"
# Equal in length: the runner learns that the path of one is short enough by binding the other.
SERVER_SOCKET, RUNNER_SOCKET = "tmux", "link"
HISTORY_LINES = 100_000
_CANNOT_START = 127
# Within the sweep's grace, so that the screen is saved even if the node ignores SIGTERM.
_PATIENCE_SECONDS = 0.8
_LAST_TITLE = b"wf: ended"


class _StopWaiting(BaseException):
    pass


def main() -> None:
    folder = os.environ[FOLDER_VARIABLE]
    tmux = [os.environ[TMUX_VARIABLE], "-u", "-S", os.path.join(folder, SERVER_SOCKET)]
    with socket.socket(socket.AF_UNIX) as runner:
        try:
            runner.connect(os.path.join(folder, RUNNER_SOCKET))
            with runner.makefile("rb") as stream:
                job = json.loads(stream.readline())
            status = _run(job)
            # Without the screen there is no output, so no status is sent and the runner sees a failure.
            if _save_screen(tmux, job):
                runner.sendall(b"%d" % status)
        finally:
            _ignore(signal.SIGHUP)
            subprocess.run([*tmux, "kill-server"], stdin=subprocess.DEVNULL, capture_output=True)
            shutil.rmtree(folder, ignore_errors=True)


def _run(job: dict[str, Any]) -> int:
    def stop_waiting(number: int, frame: FrameType | None) -> None:
        raise _StopWaiting

    # Keys that a person presses are for the node. Caught, not ignored, so that the node starts with the defaults.
    for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU):
        signal.signal(number, lambda *_: None)
    signal.signal(signal.SIGHUP, stop_waiting)
    signal.signal(signal.SIGALRM, stop_waiting)
    signal.signal(signal.SIGTERM, lambda *_: signal.setitimer(signal.ITIMER_REAL, _PATIENCE_SECONDS))
    terminal = {name: os.environ[name] for name in ("TERM", "TMUX", "TMUX_PANE") if name in os.environ}
    try:
        code = subprocess.call(job["argv"], cwd=job["cwd"], env=job["env"] | terminal)
    except _StopWaiting:
        return 128 + signal.SIGKILL
    except (OSError, ValueError) as error:
        _append(job["stderr"], f"cannot start {job['argv'][0]}: {error}\n".encode(errors="replace"))
        return _CANNOT_START
    finally:
        _ignore(signal.SIGHUP, signal.SIGALRM, signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGTTOU)
    return code if code >= 0 else 128 - code


def _save_screen(tmux: list[str], job: dict[str, Any]) -> bool:
    # tmux reads the terminal in its own time. Once it shows a title that we set now, it has read all before that.
    with suppress(OSError):
        os.write(1, b"\x18\x1b]2;" + _LAST_TITLE + b"\x07")
    pane = os.environ["TMUX_PANE"]
    command = [*tmux, "display-message", "-p", "-t", pane, "#{history_size} #{pane_title}", ";"]
    command += ["capture-pane", "-p", "-J", "-S", "-", "-t", pane]
    deadline = time.monotonic() + 5
    while True:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
        if done.returncode != 0:
            return False
        header, _, text = done.stdout.partition(b"\n")
        if header.endswith(_LAST_TITLE) or time.monotonic() > deadline:
            break
        time.sleep(0.005)
    if text := text.rstrip(b"\n"):
        _append(job["stdout"], text + b"\n")
    # At its limit, tmux drops the oldest tenth.
    if int(header.split()[0]) >= HISTORY_LINES * 0.9:
        _append(job["stderr"], b"tmux keeps about %d lines, so the start of the output may be lost\n" % HISTORY_LINES)
    return True


def _ignore(*numbers: signal.Signals) -> None:
    for number in numbers:
        signal.signal(number, signal.SIG_IGN)


def _append(path: str, content: bytes) -> None:
    with open(path, "ab") as file:
        file.write(content)
