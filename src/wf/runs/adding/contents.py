"""What a copy would do if it were run. It goes by the YAML alone, so it also covers a workflow that does not load."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from wf.host.secrets import is_secret
from wf.language.discovery import stem
from wf.language.documents import Document
from wf.language.plan import Json
from wf.runs.adding.folders import File, commands_in, named_workflows_in, workflows_in

_STEP_KEYS = ("bash", "script", "until_bash", "cleanup", "setup", "mcp", "hooks", "sandbox", "notify")
"""Those that run something outside an agent's sandbox, or change that sandbox."""
_DATA_KEYS = ("inputs", "with", "env", "output_format", "match")
_VARIABLE = re.compile(rb"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")


class Contents(NamedTuple):
    workflows: list[str]
    commands: list[str]
    steps: list[str]
    secrets: list[str]
    """Those that are listed, and those that any file mentions: a step has the whole environment."""
    triggers: list[str]


def contents_of(files: Mapping[str, File], are_commands: bool) -> Contents:
    workflows = sorted(map(workflow_name, named_workflows_in(files).values()))
    found = Contents(workflows, sorted(commands_in(files)) if are_commands else [], [], [], [])
    mentioned = {name.decode() for file in files.values() for name in _VARIABLE.findall(file.data)}
    secrets = set(filter(is_secret, mentioned))
    for document in workflows_in(files).values():
        name, triggers = workflow_name(document), document.tree.value.get("on")
        for place, key, value in _keys(document.tree.value, name):
            if key in _STEP_KEYS:
                found.steps.append(f"{place}: {key}: {_one_line(value)}")
            elif key in ("secret", "secrets"):
                secrets.update(map(str, value if isinstance(value, list) else [value]))
        if isinstance(triggers, dict):
            found.triggers.extend(f"{name}: {kind}: {_one_line(each)}" for kind, each in triggers.items())
    return found._replace(secrets=sorted(secrets))


def workflow_name(document: Document) -> str:
    name = document.tree.value.get("name")
    return (isinstance(name, str) and name.strip()) or stem(document.path)


def _keys(value: Json, place: str) -> Iterator[tuple[str, str, Json]]:
    """Every key at any depth, with the ids of the nodes that it is in."""
    if isinstance(value, list):
        for each in value:
            yield from _keys(each, place)
    elif isinstance(value, dict):
        place += f".{value['id']}" if "id" in value else ""
        for key, each in value.items():
            yield place, key, each
            if key not in _DATA_KEYS:
                yield from _keys(each, place)


def _one_line(value: Json) -> str:
    first, *rest = (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).strip().split("\n")
    return first[:100] + " ..." * bool(rest or first[100:])
