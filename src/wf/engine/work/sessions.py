"""Which conversation an agent node continues. It follows from the plan's layers and the log, so it survives resume."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

from wf.engine.base.failures import NodeError
from wf.engine.base.outputs import Session
from wf.engine.context.attempt import Attempt
from wf.engine.context.scope import Scope
from wf.language.plan import Action, Agent, LoopGroup, Node
from wf.records.history import Entry

if TYPE_CHECKING:
    from wf.engine.work.turns import Caller


class Continued(NamedTuple):
    session: Session
    why: Literal["named", "saved", "threaded"]


def session_to_continue(attempt: Attempt[Action], action: Agent, caller: Caller) -> Continued | None:
    """It may be on the provider of a fallback, since that may be who answered before."""
    if action.context == "fresh":
        return None
    if action.resume_from is not None:
        return Continued(_named(attempt, action, caller), "named")
    if _persists(attempt, action) and (saved := (attempt.run.launch.saved_sessions or {}).get(attempt.node.id)):
        if any(each.can.forks for each in caller.backends_on(saved[0])):
            return Continued(Session(*saved), "saved")
        provider = caller.backend.model.provider
        attempt.notice(f"The saved session cannot be forked on {provider}, so this one starts fresh.")
        return None
    before = conversation_before(attempt.scope, attempt.node, action)
    if before and any(each.can.resumes for each in caller.backends_on(before.data["provider"])):
        return Continued(Session(before.data["provider"], _session_of(before)), "threaded")
    return None


def conversation_before(scope: Scope, node: Node, action: Agent) -> Entry | None:
    """The node whose conversation this one continues, if its provider can."""
    if action.context == "fresh":
        return None
    if action.resume_from is None:
        if node.opens_block and action.context != "shared":
            return None
        return next(filter(_session_of, _thread_before(scope, node.id)), None)
    # A body node forks an outer session once, and from then on continues its own branch.
    earlier = (
        range(scope.iteration - 1, 0, -1) if scope.iteration and action.resume_from not in scope.graph.nodes else ()
    )
    own = (scope.earlier_entry(node.id, number) for number in earlier)
    return next(filter(_session_of, own), None) or scope.lookup(action.resume_from)


def save_session(attempt: Attempt[Action], action: Agent, session: Session | None) -> None:
    run = attempt.run
    if session and _persists(attempt, action):
        run.store.save_session(run.launch.session_name(run.plan.name, attempt.node.id), json.dumps(session))


def _persists(attempt: Attempt[Action], action: Agent) -> bool:
    at_the_top = attempt.scope.container is None and attempt.run.launch.conversation is not None
    return action.persist_session and action.context != "fresh" and at_the_top


def _session_of(entry: Entry | None) -> str:
    return str(entry.data.get("session_id", "")) if entry and entry.state == "completed" else ""


def _named(attempt: Attempt[Action], action: Agent, caller: Caller) -> Session:
    """Leaves the caller only the back ends that can fork it."""
    source, name = conversation_before(attempt.scope, attempt.node, action), action.resume_from
    if source is None or not _session_of(source):
        raise NodeError("config", f"`context.resume` names '{name}', which did not complete with a session.")
    if not (able := [each for each in caller.backends_on(source.data["provider"]) if each.can.forks]):
        raise NodeError("config", f"The provider {caller.backend.model.provider} cannot fork the session of '{name}'.")
    caller.keep_to(able)
    return Session(source.data["provider"], _session_of(source))


def _thread_before(scope: Scope, node_id: str) -> Iterator[Entry | None]:
    """The nodes that ran alone before this one, latest first, back to the nearest parallel layer."""
    layers = scope.graph.layers
    own_layer = scope.layer_numbers[node_id]
    for number in range(own_layer, -1, -1):
        if len(layers[number]) > 1:
            return
        if number < own_layer:
            yield scope.settled.get(layers[number][0])
    group = scope.container and scope.container.node.action
    if scope.iteration and isinstance(group, LoopGroup) and not group.control.fresh_context:
        for iteration in range(scope.iteration - 1, 0, -1):
            for layer in reversed(layers):
                if len(layer) > 1:
                    return
                yield scope.earlier_entry(layer[0], iteration)
