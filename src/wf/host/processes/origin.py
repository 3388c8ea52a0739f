"""Tells whether a process works for an agent, for a step or for a person.

An agent's processes carry a variable and, on Linux, a brand: a hard limit that every descendant inherits and that only
root can raise. A process is judged by both, and so are its ancestors. Both name the store whose runs they speak of, so
an agent may still test a workflow of its own in a scratch WF_HOME.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Mapping
from typing import Literal, TypeAlias

from wf.host.processes import process_table
from wf.host.processes.sweep import MARKS_VARIABLE

Role: TypeAlias = Literal["agent", "step", "person"]
AGENT_VARIABLE = "WF_AGENT_OF"
_LOWEST_BRAND = 3 << 61
"""Above every tag, which is the same limit's soft value."""


def agent_env(store: str) -> dict[str, str]:
    """What the processes of an agent start with."""
    return {AGENT_VARIABLE: str(_brand_of(store))}


def brand(pid: int, env: Mapping[str, str]) -> None:
    """Call for a process with this `env` before it can start others. 0 stands for the caller."""
    if env.get(AGENT_VARIABLE, "").isdigit():
        process_table.write_brand(pid, int(env[AGENT_VARIABLE]))


def brand_children(env: Mapping[str, str]) -> None:
    """The same where a library has started the process, and does not tell its id."""
    for process in (each for each in process_table.all_processes() if each.parent == os.getpid()):
        if process_table.read_variable(process.pid, MARKS_VARIABLE) == env.get(MARKS_VARIABLE):
            brand(process.pid, env)


def role_of(pid: int, store: str) -> Role:
    """Whatever an agent starts stays the agent's, even the steps of another run."""
    wanted, line = _brand_of(store), list(lineage(pid))
    for each in line:
        if process_table.read_brand(each) == wanted or process_table.read_variable(each, AGENT_VARIABLE) == str(wanted):
            return "agent"
    return "step" if any(process_table.read_variable(each, MARKS_VARIABLE) for each in line) else "person"


def is_awaited_by(pid: int) -> bool:
    """Whether this process works for an attempt that the process `pid` is driving, and has not been detached."""
    line = list(lineage(os.getpid()))
    is_detached = os.getsid(0) == os.getpid() and MARKS_VARIABLE not in os.environ
    if is_detached or pid not in line:
        return False
    return any(_traces(each) != _traces(pid) for each in line[: line.index(pid)])


def _traces(pid: int) -> tuple[str, int | None]:
    return process_table.read_variable(pid, MARKS_VARIABLE), process_table.read_brand(pid)


def lineage(pid: int) -> Iterator[int]:
    """The process and its ancestors, nearest first."""
    while pid > 0 and (process := process_table.describe(pid)):
        yield pid
        pid = process.parent if process.parent != pid else 0


def _brand_of(store: str) -> int:
    """Every spelling of a database's URL has to give the same, so all shared databases count as one."""
    name = "shared" if "://" in store else os.path.realpath(store)
    return _LOWEST_BRAND + int.from_bytes(hashlib.sha256(os.fsencode(name)).digest()[:7])
