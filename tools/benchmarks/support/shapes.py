"""Graphs as lists of independent chains of bash commands, and their spelling for wf, make and Task."""

import json
import shlex
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

Chains: TypeAlias = list[list[str]]

WIDTH = 16
"""How many commands every tool may run at once: the default of `max_parallel`."""


class Step(NamedTuple):
    name: str
    command: str
    after: str | None


def chain(length: int) -> Chains:
    return [["true"] * length]


def independent(count: int) -> Chains:
    return [["true"]] * count


def workflow(chains: Chains) -> str:
    lines = ["nodes:"]
    for name, command, after in _steps(chains):
        lines += [f"  - id: {name}", f"    bash: {json.dumps(command)}"]
        lines += [f"    depends_on: [{after}]"] if after else []
    return "\n".join([*lines, ""])


def makefile(chains: Chains, before_each: str | None = None) -> str:
    lines = [f"all: {' '.join(_ends(chains))}", f".PHONY: all {' '.join(step.name for step in _steps(chains))}"]
    for name, command, after in _steps(chains):
        lines += [f"{name}: {after or ''}", *([f"\t@{before_each}"] if before_each else [])]
        lines += [f"\t@bash -c {shlex.quote(command)}"]
    return "\n".join([*lines, ""])


def taskfile(chains: Chains) -> str:
    lines = ["version: '3'", "silent: true", "tasks:", "  default:", f"    deps: [{', '.join(_ends(chains))}]"]
    for name, command, after in _steps(chains):
        lines += [f"  {name}:", f"    cmd: {json.dumps(f'bash -c {shlex.quote(command)}')}"]
        lines += [f"    deps: [{after}]"] if after else []
    return "\n".join([*lines, ""])


def _steps(chains: Chains) -> Iterator[Step]:
    for number, commands in enumerate(chains):
        for index, command in enumerate(commands):
            yield Step(f"n{number}-{index}", command, f"n{number}-{index - 1}" if index else None)


def _ends(chains: Chains) -> list[str]:
    return [f"n{number}-{len(commands) - 1}" for number, commands in enumerate(chains)]
