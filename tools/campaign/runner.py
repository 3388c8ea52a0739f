"""One `wf` command in a process of its own, which may be killed at a chosen point."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tests.support.random_flows import LedgerAgent
from wf.cli import run_command
from wf.engine.execute.kind import KINDS
from wf.providers import catalog
from wf.store.log import Log
from wf.store.sqlite import SqliteDatabase

AGENT_SECONDS = 0.05
"""Long enough that a fair share of the kills find an agent at work."""
HUNG_SECONDS = 120
# Runners are forked from this process, so what is imported here costs them no time.
for _module in (
    "cli.driving",
    "runs.start",
    "runs.resume",
    *("engine.nodes." + each.partition(".")[0] for each in KINDS.values()),
):
    import_module(f"wf.{_module}")


class Kill(NamedTuple):
    when: Literal["instant", "before", "after"]
    at: float
    """Seconds after the runner's first transaction; or the number of the transaction to die just before or after."""


def run(folder: Path, arguments: list[str], kill: Kill | None) -> bool:
    """Whether the command was killed before it could end."""
    forks = multiprocessing.get_context("fork")
    began, say_so = forks.Pipe(duplex=False)
    process = forks.Process(target=_main, args=(folder, arguments, kill, lambda: say_so.send(None)))
    process.start()
    say_so.close()
    if kill and kill.when == "instant":
        began.poll(HUNG_SECONDS)
        time.sleep(kill.at)
        process.kill()
    process.join(HUNG_SECONDS)
    if process.exitcode is None:
        process.kill()
        raise AssertionError(f"`wf {' '.join(arguments)}` hung")
    assert process.exitcode in (0, 3, -signal.SIGKILL), f"`wf {' '.join(arguments)}` exited with {process.exitcode}"
    return process.exitcode == -signal.SIGKILL


def _main(folder: Path, arguments: list[str], kill: Kill | None, on_first_transaction: Callable[[], None]) -> None:
    os.chdir(folder)
    output = os.open("runners.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    os.dup2(output, 1)
    os.dup2(output, 2)
    path = os.environ["PATH"]
    os.environ.clear()
    os.environ.update(PATH=path, HOME=str(folder), WF_HOME=str(folder / ".home"), RUNNER=str(os.getpid()))
    agent = LedgerAgent(AGENT_SECONDS)
    catalog._plugin = lambda name: agent
    _witness_commits()
    _count_transactions(kill, on_first_transaction)
    os._exit(run_command(arguments))


def _witness_commits() -> None:
    """Note outside the database each event that it has acknowledged."""
    commit, witness = Log.commit, os.open("acknowledged", os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def witnessed(log: Log, row: Any, epoch: int, change: Any, *more: Any) -> None:
        commit(log, row, epoch, change, *more)
        os.write(witness, "".join(f"{event['id']}\n" for event in change.events).encode())

    Log.commit = witnessed


def _count_transactions(kill: Kill | None, on_first: Callable[[], None]) -> None:
    transact, count = SqliteDatabase.transact, 0

    def die_if(when: str) -> None:
        if kill == (when, count):
            os.kill(os.getpid(), signal.SIGKILL)

    def counted(database: SqliteDatabase, work: Callable[[Any], Any], durable: bool = False) -> Any:
        nonlocal count
        count += 1
        if count == 1:
            on_first()

        def all_but_the_commit(transaction: Any) -> Any:
            result = work(transaction)
            die_if("before")
            return result

        result = transact(database, all_but_the_commit, durable)
        die_if("after")
        return result

    SqliteDatabase.transact = counted
