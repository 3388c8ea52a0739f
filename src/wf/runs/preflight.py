"""Finds what a run would lack before it starts: a provider, a key, a runtime, a price."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from wf.engine.base.failures import NodeError
from wf.engine.decide.conditions import condition_skip
from wf.errors import RefusedError
from wf.host.processes.runtimes import INSTALL_HINTS, find_program
from wf.language.compiler import Compiled
from wf.language.models import resolve_model
from wf.language.plan import Agent, Exec, Graph, InputRef, Json, Loop, ModelBinding, Node, Plan, Ref, ScriptFile
from wf.language.walk import inner_graph
from wf.providers import catalog
from wf.providers.prices import find_price, how_to_price


class Lack(NamedTuple):
    code: str
    file: str
    message: str
    fix: str | None


def require_ready(compiled: Compiled, inputs: Mapping[str, Json], env: Mapping[str, str]) -> None:
    if lacks := find_lacks(compiled, inputs, env):
        lines = [f"{lack.message}." + (f"\n  fix: {lack.fix}" if lack.fix else "") for lack in lacks]
        raise RefusedError(lacks[0].code, "\n".join(lines))


def find_lacks(compiled: Compiled, inputs: Mapping[str, Json], env: Mapping[str, str]) -> list[Lack]:
    """One for each missing thing, naming the first node that needs it."""
    top = compiled.require()
    env = {**env, **top.config.env}
    needs: dict[tuple[str, str], tuple[Plan, Node]] = {}
    for plan in (top, *compiled.source.children):
        for node, known in _nodes_that_may_run(plan.graph, inputs if plan is top else {}):
            for need in _needs(plan, node, known):
                needs.setdefault(need, (plan, node))
    lacks: list[Lack] = []
    for (what, name), (plan, node) in needs.items():
        who = f"Node '{node.id}' of {plan.name}"
        if what == "provider":
            lacks += _provider_lacks(plan, who, name, {**env, **dict.fromkeys(node.env, "set by the node")})
        elif "PATH" not in node.env and find_program(name, env) is None:
            lacks.append(
                Lack("missing_runtime", plan.file, f"{who} needs {name}, which is not on PATH", INSTALL_HINTS[name])
            )
    return [*lacks, *_price_lacks(compiled, inputs)]


def _nodes_that_may_run(graph: Graph, inputs: Mapping[str, Json]) -> Iterator[tuple[Node, Mapping[str, Json]]]:
    """Each with the inputs whose values are already known to it."""
    for node in graph.nodes.values():
        rebound = {name for frame in node.frames for name in frame}
        known = {name: value for name, value in inputs.items() if name not in rebound} if rebound else inputs
        if not _is_ruled_out(node, known):
            yield node, known
            if inner := inner_graph(node):
                yield from _nodes_that_may_run(inner, {} if hasattr(node.action, "fan_out") else known)


def _is_ruled_out(node: Node, inputs: Mapping[str, Json]) -> bool:
    """Whether its `when` is false on the inputs alone."""

    def read(ref: Ref) -> Json:
        return inputs[ref.name if isinstance(ref, InputRef) else ""]

    try:
        return node.when is not None and condition_skip(node.when, read) is not None
    except (KeyError, NodeError):
        return False


def _needs(plan: Plan, node: Node, inputs: Mapping[str, Json]) -> Iterator[tuple[str, str]]:
    action = node.action
    if isinstance(action, Exec):
        command = action.commands[0]
        runtime = (
            ("uv" if command.path.endswith(".py") else "bun") if isinstance(command, ScriptFile) else action.runtime
        )
        yield "program", "bash" if runtime == "sh" else runtime
        if action.in_tmux:
            yield "program", "tmux"
    elif isinstance(action, Agent | Loop):
        yield from (("provider", binding.provider) for binding in _bindings(plan, action, inputs))


def _bindings(plan: Plan, action: Agent | Loop, inputs: Mapping[str, Json]) -> Iterator[ModelBinding]:
    for choice in (action.settings.model, *action.settings.fallback):
        with suppress(KeyError):  # It depends on a value that only the run will know.
            yield resolve_model(choice, plan, catalog.capabilities, inputs.__getitem__)


def _provider_lacks(plan: Plan, who: str, provider: str, env: Mapping[str, str]) -> Iterator[Lack]:
    settings = plan.config.assistants.get(provider, {})
    readiness = catalog.readiness(provider, settings, env)
    if not readiness.ready:
        message = f"{who} needs the provider {provider}, which is not ready: {readiness.detail}"
        yield Lack("missing_provider", plan.file, message, readiness.fix)


def _price_lacks(compiled: Compiled, inputs: Mapping[str, Json]) -> Iterator[Lack]:
    """One for each model that a spending limit applies to, and whose cost nobody could tell."""
    top, seen = compiled.require(), set()
    for plan in (top, *compiled.source.children):
        if not any(each.budget and each.budget.max_spend_usd for each in (top, plan)):
            continue
        for node, known in _nodes_that_may_run(plan.graph, inputs if plan is top else {}):
            for provider, model in _models_without_cost(plan, node, known):
                if (provider, model) not in seen and not find_price(plan.config.prices, model):
                    seen.add((provider, model))
                    what = f"{model}, which has no price" if model else f"{provider}, which reports no cost"
                    message = f"Node '{node.id}' of {plan.name} runs on {what}, so budget.max_spend_usd could not hold"
                    yield Lack("unpriced_budget", plan.file, message, how_to_price(provider, model))


def _models_without_cost(plan: Plan, node: Node, inputs: Mapping[str, Json]) -> Iterator[tuple[str, str | None]]:
    if not isinstance(node.action, Agent | Loop):
        return
    spare = node.action.settings.options.get("fallbackModel")
    for provider, model, *_ in _bindings(plan, node.action, inputs):
        can = catalog.capabilities(provider, plan.config.assistants.get(provider, {}))
        if can and can.reports_cost is False:
            yield provider, model
            if isinstance(spare, str) and "fallbackModel" in can.options:
                yield provider, can.models.get(spare, spare)
