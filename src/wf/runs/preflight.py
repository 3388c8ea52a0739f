"""Finds what a run would lack before it starts: a provider, a key, a runtime, a sandbox, a price."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from wf.engine.base.failures import NodeError
from wf.engine.base.launch import Launch
from wf.engine.decide.conditions import condition_skip
from wf.errors import RefusedError, WfError, WorkflowError
from wf.host.processes.runtimes import INSTALL_HINTS, find_program
from wf.language.compiler import Compiled
from wf.language.models import resolve_model
from wf.language.places import Places, env_files
from wf.language.plan import (
    Agent,
    Exec,
    Graph,
    InputRef,
    Json,
    Loop,
    LoopGroup,
    ModelBinding,
    Node,
    Plan,
    Ref,
    Sandbox,
    ScriptFile,
)
from wf.language.walk import inner_graph
from wf.providers import catalog
from wf.providers.prices import find_price, how_to_price
from wf.providers.protocol import ProviderError


class Lack(NamedTuple):
    code: str
    file: str
    message: str
    fix: str | None


def require_ready(compiled: Compiled, launch: Launch, home: str, env: Mapping[str, str]) -> None:
    if lacks := find_lacks(compiled, launch.inputs, env):
        lines = [f"{lack.message}." + (f"\n  fix: {lack.fix}" if lack.fix else "") for lack in lacks]
        raise RefusedError(lacks[0].code, "\n".join(lines))
    if not launch.no_sandbox:
        _require_sandboxes(compiled, launch, home, {**env, **compiled.require().config.env})
    elif asker := next((plan for plan in compiled.plans if plan.config.container), None):
        message = f"{asker.name} runs with `container.enabled`, so it cannot run unconfined. Leave out --no-sandbox."
        raise RefusedError("unconfinable", message)


def _require_sandboxes(compiled: Compiled, launch: Launch, home: str, env: Mapping[str, str]) -> None:
    """Each different policy is checked once. One that only the run will know is checked when its node starts."""
    policies: dict[str, tuple[Plan, Node, Sandbox, str | None]] = {}
    for plan, node, known in _may_run(compiled, launch.inputs):
        for settings, provider in _sandboxes(plan, node, known):
            policies.setdefault(repr((settings, provider)), (plan, node, settings, provider))
    for plan, node, settings, provider in policies.values():
        try:
            _require_enforceable(plan, settings, provider, launch, home, env)
        except RefusedError as error:
            problem = f"Node '{node.id}' of {plan.name} cannot be confined."
            raise RefusedError(error.code, f"{problem} {error.message}") from None


def _require_enforceable(
    plan: Plan, settings: Sandbox, provider: str | None, launch: Launch, home: str, env: Mapping[str, str]
) -> None:
    from wf.host.sandbox.choice import choose
    from wf.host.sandbox.defaults import checkout_of, outline
    from wf.providers.needs import needs_of

    try:
        urls = needs_of(provider, plan.config.assistants.get(provider, {}), env).urls if provider else ()
    except ProviderError as error:
        raise WorkflowError(f"assistants.{provider}: {error.evidence}", "invalid_config") from None
    # A worktree has none of the project's `.env` files, unless they are committed or copied.
    is_in_place = not launch.worktree and launch.remote is None
    checkout = checkout_of(launch.cwd, env) if is_in_place else home
    files = env_files(Places(launch.cwd, launch.project, home)) if is_in_place else ()
    try:
        choose(outline(checkout, home, env, files, urls, settings), os.environ)
    except OSError as error:
        raise WfError("home_unwritable", f"Cannot try the sandbox in {home}: {error}.") from error


def _sandboxes(plan: Plan, node: Node, inputs: Mapping[str, Json]) -> Iterator[tuple[Sandbox, str | None]]:
    """Each with the provider inside it, if that is known."""
    if isinstance(node.action, Loop | LoopGroup) and node.action.control.sandbox is not None:
        yield node.action.control.sandbox, None
    if node.sandbox is not None:
        providers: list[str | None] = [name for what, name in _needs(plan, node, inputs) if what == "provider"]
        yield from ((node.sandbox, provider) for provider in providers or [None])


def find_lacks(compiled: Compiled, inputs: Mapping[str, Json], env: Mapping[str, str]) -> list[Lack]:
    """One for each missing thing, naming the first node that needs it."""
    top = compiled.require()
    env = {**env, **top.config.env}
    needs: dict[tuple[str, str], tuple[Plan, Node]] = {}
    for plan, node, known in _may_run(compiled, inputs):
        for need in _needs(plan, node, known):
            needs.setdefault(need, (plan, node))
        _check_hosts(node)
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


def _check_hosts(node: Node) -> None:
    """Raises WorkflowError."""
    settings = node.action.control.sandbox if isinstance(node.action, LoopGroup) else node.sandbox
    for text in (settings or {}).get("network", {}).get("allowedDomains", ()):
        from wf.host.sandbox.hosts import allowed_domain

        allowed_domain(text)


def _may_run(compiled: Compiled, inputs: Mapping[str, Json]) -> Iterator[tuple[Plan, Node, Mapping[str, Json]]]:
    top = compiled.require()
    for plan in compiled.plans:
        for node, known in _nodes_that_may_run(plan.graph, inputs if plan is top else {}):
            yield plan, node, known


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
    for plan in compiled.plans:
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
