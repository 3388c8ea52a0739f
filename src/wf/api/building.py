"""A workflow built in Python. It becomes YAML, so the compiler treats it like any other."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any

from wf.errors import WorkflowError
from wf.language.compiler import check_node_keys
from wf.language.diagnostics import Findings, Reporter, closest
from wf.language.documents import Document, Where
from wf.language.syntax import workflow
from wf.language.syntax.validation import validate
from wf.language.yaml_text import yaml_text


class Workflow:
    """A graph of nodes. `keys` are the top-level keys of a workflow file, such as `inputs` and `provider`."""

    def __init__(self, name: str, **keys: Any) -> None:
        _check_is_text("a workflow's name", name)
        if "nodes" in keys:
            raise WorkflowError(f"workflow `{name}`: give its nodes to `add`, one at a time")
        self._keys = plain_data({"name": name, **keys}, f"workflow `{name}`")
        self._nodes: dict[str, dict[str, Any]] = {}
        _check_top_level(self._keys)

    @property
    def name(self) -> str:
        return str(self._keys["name"])

    def add(self, id: str, **keys: Any) -> str:
        """Add a node with the keys that it would have in YAML, `with` being spelt `with_`. Returns its id.

        Raises WorkflowError, and adds nothing, for a duplicate id, a dependency not yet added, or a bad key.
        """
        _check_is_text("a node's id", id)
        if "with" in keys and "with_" in keys:
            raise WorkflowError(f"node `{id}`: `with` and `with_` are the same key; give one")
        spelt = {"with" if key == "with_" else key: value for key, value in keys.items()}
        node = plain_data({"id": id, **spelt}, f"node `{id}`")
        check_node_keys(node)
        if id.strip() in self._nodes:
            raise WorkflowError(f"node `{id}`: the id is already used")
        for dependency in node.get("depends_on", ()):
            if dependency.strip() not in self._nodes:
                meant = closest(dependency, self._nodes)
                fix = f"did you mean `{meant}`?" if meant else "add it first"
                raise WorkflowError(
                    f"node `{id}`: `depends_on` names `{dependency}`, but there is no such node ({fix})"
                )
        self._nodes[id.strip()] = node
        return id

    def to_yaml(self) -> str:
        """The text of a file that `wf run` accepts."""
        return yaml_text({**self._keys, "nodes": list(self._nodes.values())})

    def __repr__(self) -> str:
        return f"<wf.Workflow {self.name!r} with {len(self._nodes)} nodes>"


def plain_data(keys: Mapping[str, Any], owner: str) -> dict[str, Any]:
    """A copy that the caller's later changes cannot reach. A key set to None counts as not given."""
    given = {key: value for key, value in keys.items() if value is not None}
    try:
        return dict(json.loads(json.dumps(given, default=_plain, allow_nan=False, ensure_ascii=False).encode()))
    except (TypeError, ValueError, RecursionError) as error:
        raise WorkflowError(f"{owner} holds a value that YAML cannot: {error}") from None


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it is of type {type(value).__name__}")


def _check_is_text(what: str, value: object) -> None:
    if not isinstance(value, str):
        raise WorkflowError(f"{what} must be text, not {value!r}")


def _check_top_level(keys: dict[str, Any]) -> None:
    findings = Findings(os.sep)
    validate(workflow.Workflow, {**keys, "nodes": [{}]}, Where(Document("", "")), Reporter(findings))
    if problems := [f"{found.message.removesuffix(' is ignored')} ({found.fix})" for found in findings.found]:
        raise WorkflowError("\n".join(f"workflow `{keys.get('name')}`: {problem}" for problem in problems))
