"""Kills wf in the middle of a rewind, then compares the resumed run's results and files with a fresh run's."""

import multiprocessing
import os
import random
import signal
import sys
from collections import Counter
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

from campaign.runner import HUNG_SECONDS
from tests.support.resume_cases import Case
from wf.cli import run_command
from wf.engine.resume import rewind

STEPS = ("open", "os.remove", "os.rename", "os.mkdir", "os.rmdir", "os.chmod", "subprocess.Popen")
"""The audit events that a kill can come before: each use of a file, and each git command."""
MOST_STEPS = 60
CHANCE_OF_ANOTHER = 0.5


def try_rewinds(folder: Path, seed: int, kills: int, tally: Counter[str]) -> list[str]:
    """Up to `kills` times, a rewind is killed, and a plain `wf resume` has to finish it."""
    rng, enough = random.Random(seed), tally["rewind"] + kills

    def command(arguments: list[str]) -> None:
        is_due = "--rewind" in arguments
        while _run(folder, arguments, rng.randint(1, MOST_STEPS) if is_due and tally["rewind"] < enough else None):
            tally["rewind"] += 1
            arguments, is_due = arguments[:2], rng.random() < CHANCE_OF_ANOTHER

    try:
        with open(folder / "runners.log", "a", buffering=1) as log, redirect_stderr(log):
            Case(folder / "case", seed, command).play()
    except AssertionError as error:
        return [str(error)]
    return []


def _run(folder: Path, arguments: list[str], fatal_step: int | None) -> bool:
    """Whether the command was killed."""
    process = multiprocessing.get_context("fork").Process(target=_main, args=(folder, arguments, fatal_step))
    process.start()
    process.join(HUNG_SECONDS)
    if process.exitcode is None:
        process.kill()
        raise AssertionError(f"`wf {' '.join(arguments)}` hung")
    assert process.exitcode in (0, 1, 3, -signal.SIGKILL), f"`wf {' '.join(arguments)}` exited with {process.exitcode}"
    return process.exitcode == -signal.SIGKILL


def _main(folder: Path, arguments: list[str], fatal_step: int | None) -> None:
    output = os.open(folder / "runners.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.dup2(output, 1)
    os.dup2(output, 2)
    finish, steps, is_under_way = rewind.finish_rewind, 0, False

    async def watched(run: Any) -> None:
        nonlocal is_under_way
        is_under_way = bool(run.history.files.rewind and run.history.files.rewind["changes"])
        await finish(run)
        is_under_way = False

    def count(event: str, _: object) -> None:
        nonlocal steps
        if is_under_way and event in STEPS and (steps := steps + 1) == fatal_step:
            os.kill(os.getpid(), signal.SIGKILL)

    rewind.finish_rewind = watched
    sys.addaudithook(count)
    os._exit(run_command(arguments))
