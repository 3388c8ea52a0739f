"""`prompt` and `command`: one call to a provider."""

from __future__ import annotations

from typing import Any

from wf.engine.attempt import Attempt
from wf.engine.failures import NodeError
from wf.engine.nodes.kind import Kind
from wf.engine.outputs import Output
from wf.engine.sessions import Continued, save_session, session_to_continue
from wf.engine.turns import DEFAULT_RETRY, Caller, Turn
from wf.language.plan import Agent, Node
from wf.providers.protocol import SessionLostError

EARLIER_WORK = (
    "\n\n---\nAn earlier attempt at this task was cut short after it had changed the checkout. Its changes are still"
    " there. Look at them first, and carry on from them instead of starting over."
)


def identify(node: Node) -> dict[str, Any]:
    assert isinstance(node.action, Agent)
    source = {"kind": "command", "name": node.action.command} if node.action.command else {"kind": "inline"}
    return {"id": node.id, "kind": "agent", "source": source}


async def prepare(attempt: Attempt) -> None:
    action = attempt.node.action
    assert isinstance(action, Agent)
    caller = Caller(attempt, action.settings)
    continued = session_to_continue(attempt, action, caller)
    attempt.binding["sessionOrigin"] = "resumed" if continued else "fresh"
    if action.resume_from:
        attempt.diagnostics.update(sessionSourceNodeId=action.resume_from, sessionForkRequested=True)
    attempt.prepared = (caller, continued)


async def perform(attempt: Attempt) -> Output:
    action = attempt.node.action
    assert isinstance(action, Agent)
    caller, continued = attempt.prepared
    prompt = attempt.reader.text(action.prompt)
    if _checkout_has_moved(attempt):
        prompt += EARLIER_WORK
    try:
        turn = await _call(attempt, caller, prompt, continued)
    finally:
        attempt.spend = caller.spend
    save_session(attempt, action, caller.model.provider, turn.session)
    return turn.output


def _checkout_has_moved(attempt: Attempt) -> bool:
    """Since the invocation's first attempt began."""
    first, now = (attempt.record[group].get("checkoutStart", {}) for group in ("invocation", "attempt"))
    return first.get("kind") == now.get("kind") == "git" and any(first[k] != now[k] for k in ("commit", "worktree"))


async def _call(attempt: Attempt, caller: Caller, prompt: str, continued: Continued | None) -> Turn:
    if continued is None:
        return await caller.call(prompt, attempt.reader, None)
    try:
        turn = await caller.call(prompt, attempt.reader, continued.session)
    except SessionLostError as error:
        if continued.why == "named":
            raise NodeError("fatal", f"The session that `context.resume` names is gone: {error}") from error
        attempt.run.notice(attempt.path, "The session to continue is gone, so this one starts fresh.")
        attempt.binding["sessionOrigin"] = "resume-failed-cold"
        return await caller.call(prompt, attempt.reader, None)
    if continued.why == "named":
        attempt.diagnostics["sessionForked"] = True
    elif continued.why == "saved":
        resumed = {"provider": caller.model.provider, "scope_key": attempt.run.launch.conversation}
        attempt.log("node_session_resumed", {**resumed, "provider_session_id_preview": continued.session[:8]})
    return turn


KIND = Kind(identify, perform, prepare, is_work=True, uses_checkout=True, default_retry=DEFAULT_RETRY)
