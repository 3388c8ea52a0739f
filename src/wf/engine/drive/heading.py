"""What the first line of progress says of a run's agents: their provider, their sandbox, and who pays."""

from __future__ import annotations

from contextlib import suppress

from wf.engine.base.launch import default_binding
from wf.engine.context.run import Run
from wf.errors import WfError
from wf.language.models import resolve_model
from wf.language.plan import Agent, Loop
from wf.language.walk import all_nodes
from wf.providers.catalog import capabilities
from wf.providers.declarations import claude_billing

_STATES = {(True,): "sandbox on", (False,): "sandbox off", (False, True): "sandbox off for some agents"}


def about_agents(run: Run) -> list[str]:
    """The workflows that it calls count too."""
    compiled = run.services.compiled(run.launch.as_rebound())
    top, confined, accounts = compiled.require(), set(), set()
    for plan in (top, *compiled.source.children):
        inputs = run.launch.inputs if plan is top else {}
        for _, node in all_nodes(plan.graph):
            if not isinstance(node.action, Agent | Loop):
                continue
            confined.add(node.sandbox is not None and not run.launch.no_sandbox)
            with suppress(KeyError, WfError):  # Only the run will know.
                if (
                    resolve_model(node.action.settings.model, plan, capabilities, inputs.__getitem__).provider
                    == "claude"
                ):
                    written = {name: "".join(map(str, value.parts)) for name, value in node.env.items()}
                    accounts.add(claude_billing(run.env | written))
    binding = default_binding(top, run.launch)
    return [
        f"provider {binding.provider if binding else 'set by an input'}",
        *([_STATES[tuple(sorted(confined))]] if confined else []),
        *(f"Claude Code bills {account}" for account in sorted(accounts)),
    ]
