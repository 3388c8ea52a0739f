"""What is known of a run's agents before any starts: their providers, their sandbox, and who pays."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from wf.engine.base.launch import default_binding
from wf.engine.context.run import Run
from wf.errors import WfError
from wf.language.models import resolve_model
from wf.language.plan import Agent, Loop, Node
from wf.language.walk import all_nodes
from wf.providers.catalog import capabilities
from wf.providers.declarations import claude_billing

_STATES = {(True,): "sandbox on", (False,): "sandbox off", (False, True): "sandbox off for some agents"}


class Expected(NamedTuple):
    node: Node
    provider: str | None
    """None if only the run will know."""


def agents_of(run: Run) -> list[Expected]:
    """The workflows that it calls count too."""
    compiled = run.services.compiled(run.launch.as_rebound())
    top, agents = compiled.require(), []
    for plan in compiled.plans:
        inputs = run.launch.inputs if plan is top else {}
        for _, node in all_nodes(plan.graph):
            if isinstance(node.action, Agent | Loop):
                try:
                    model = resolve_model(node.action.settings.model, plan, capabilities, inputs.__getitem__)
                    agents.append(Expected(node, model.provider))
                except (KeyError, WfError):
                    agents.append(Expected(node, None))
    return agents


def about_agents(run: Run, agents: Sequence[Expected]) -> list[str]:
    """For the first line of progress."""
    confined = {node.sandbox is not None and not run.launch.no_sandbox for node, _ in agents}
    accounts = {
        claude_billing(run.env | {name: "".join(map(str, value.parts)) for name, value in node.env.items()})
        for node, provider in agents
        if provider == "claude"
    }
    binding = default_binding(run.services.compiled(run.launch.as_rebound()).require(), run.launch)
    return [
        f"provider {binding.provider if binding else 'set by an input'}",
        *([_STATES[tuple(sorted(confined))]] if confined else []),
        *(f"Claude Code bills {account}" for account in sorted(accounts)),
    ]
