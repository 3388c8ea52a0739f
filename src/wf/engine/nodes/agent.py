"""`prompt` and `command`: one call to a provider."""

from __future__ import annotations

from functools import partial
from typing import Any

from wf.engine.base.failures import NodeError
from wf.engine.base.outputs import Output, Turn
from wf.engine.context.attempt import Attempt
from wf.engine.execute.kind import Kind, Work
from wf.engine.work.sessions import Continued, save_session, session_to_continue
from wf.engine.work.turns import DEFAULT_RETRY, Caller
from wf.language.plan import Agent
from wf.providers.protocol import SessionLostError

EARLIER_WORK = (
    "\n\n---\nAn earlier attempt at this task was cut short after it had changed the checkout. Its changes are still"
    " there. Look at them first, and carry on from them instead of starting over."
)


def describe(action: Agent) -> dict[str, Any]:
    return {"source": {"kind": "command", "name": action.command} if action.command else {"kind": "inline"}}


def prepare(attempt: Attempt[Agent]) -> Work:
    action = attempt.action
    caller = Caller(attempt, action.settings)
    continued = session_to_continue(attempt, action, caller)
    attempt.binding["sessionOrigin"] = "resumed" if continued else "fresh"
    if action.resume_from:
        attempt.diagnostics.update(sessionSourceNodeId=action.resume_from, sessionForkRequested=True)
    return partial(_work, attempt, caller, continued)


async def _work(attempt: Attempt[Agent], caller: Caller, continued: Continued | None) -> Output:
    action = attempt.action
    prompt = attempt.reader.text(action.prompt)
    if _checkout_has_moved(attempt):
        prompt += EARLIER_WORK
    try:
        turn = await _call(attempt, caller, prompt, continued)
    finally:
        attempt.spend = caller.spend
    save_session(attempt, action, caller.model.provider, turn.session)
    return turn.output


def _checkout_has_moved(attempt: Attempt[Agent]) -> bool:
    """Since the invocation's first attempt began."""
    first, now = (attempt.record[group].get("checkoutStart", {}) for group in ("invocation", "attempt"))
    return first.get("kind") == now.get("kind") == "git" and any(first[k] != now[k] for k in ("commit", "worktree"))


async def _call(attempt: Attempt[Agent], caller: Caller, prompt: str, continued: Continued | None) -> Turn:
    if continued is None:
        return await caller.call(prompt, attempt.reader, None)
    try:
        turn = await caller.call(prompt, attempt.reader, continued.session)
    except SessionLostError as error:
        if continued.why == "named":
            raise NodeError("fatal", f"The session that `context.resume` names is gone: {error}") from error
        attempt.notice("The session to continue is gone, so this one starts fresh.")
        attempt.binding["sessionOrigin"] = "resume-failed-cold"
        return await caller.call(prompt, attempt.reader, None)
    if continued.why == "named":
        attempt.diagnostics["sessionForked"] = True
    elif continued.why == "saved":
        resumed = {"provider": caller.model.provider, "scope_key": attempt.run.launch.conversation}
        attempt.log("node_session_resumed", {**resumed, "provider_session_id_preview": continued.session[:8]})
    return turn


AGENT = Kind(
    name="agent", describe=describe, prepare=prepare, is_work=True, uses_checkout=True, default_retry=DEFAULT_RETRY
)
