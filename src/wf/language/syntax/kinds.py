"""The kinds of node. A kind's model is imported only when a file uses it."""

from functools import cache
from importlib import import_module
from typing import Any

_MODELS = {
    "prompt": ("agent_nodes", "PromptNode"),
    "command": ("agent_nodes", "CommandNode"),
    "bash": ("exec_nodes", "BashNode"),
    "script": ("exec_nodes", "ScriptNode"),
    "loop": ("agent_nodes", "LoopNode"),
    "loop_group": ("flow_nodes", "LoopGroupNode"),
    "approval": ("flow_nodes", "ApprovalNode"),
    "cancel": ("flow_nodes", "CancelNode"),
    "wait": ("flow_nodes", "WaitNode"),
    "include": ("flow_nodes", "IncludeNode"),
    "workflow": ("flow_nodes", "WorkflowNode"),
}
MODE_KEYS = _MODELS.keys()


@cache
def model_of(kind: str) -> Any:
    module, name = _MODELS[kind]
    return getattr(import_module(f"wf.language.syntax.{module}"), name)


@cache
def keys_of(model: Any) -> frozenset[str]:
    """A model's keys as YAML spells them: a Python keyword such as `with` is declared as `with_`."""
    return frozenset(key.removesuffix("_") for key in model.__annotations__)


@cache
def kinds_by_key() -> dict[str, list[str]]:
    """Every key that a node can have, with the kinds that take it."""
    kinds: dict[str, list[str]] = {}
    for kind in MODE_KEYS:
        for key in sorted(keys_of(model_of(kind))):
            kinds.setdefault(key, []).append(kind)
    return kinds
