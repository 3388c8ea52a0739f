"""`prompt` and `command`: one call to a provider."""

from __future__ import annotations

from typing import Any

from wf.engine.base.failures import NodeError
from wf.engine.base.outputs import Output, Turn
from wf.engine.context.attempt import Attempt
from wf.engine.execute.kind import Kind, Work
from wf.engine.work.sessions import Continued, save_session, session_to_continue
from wf.engine.work.turns import DEFAULT_RETRY, EARLIER_WORK, Caller
from wf.language.plan import Agent
from wf.providers.protocol import SessionLostError


def describe(action: Agent) -> dict[str, Any]:
    return {"source": {"kind": "command", "name": action.command} if action.command else {"kind": "inline"}}


def prepare(attempt: Attempt[Agent]) -> Work:
    action = attempt.action
    caller = Caller(attempt, action.settings)
    continued = session_to_continue(attempt, action, caller)
    attempt.binding["sessionOrigin"] = "resumed" if _is_continued(continued, caller) else "fresh"
    if action.resume_from:
        attempt.diagnostics |= {"sessionSourceNodeId": action.resume_from, "sessionForkRequested": True}
    return _Turns(attempt, caller, continued).take


def _is_continued(continued: Continued | None, caller: Caller) -> bool:
    return continued is not None and continued.session.provider == caller.backend.model.provider


class _Turns:
    """The agent's turn, and then one more whenever a person's message has come too late for the last."""

    def __init__(self, attempt: Attempt[Agent], caller: Caller, continued: Continued | None) -> None:
        self._attempt, self._caller, self._continued = attempt, caller, continued
        self._last: Turn | None = None

    async def take(self) -> Output:
        attempt, caller = self._attempt, self._caller
        # What an attempt spent before it was suspended, or in an earlier turn, is in no terminal row yet.
        unreported = attempt.entry.progress.unreported
        if before := attempt.spend or (unreported and unreported.to_spend(attempt.starting_spend)):
            caller.spends.append(before)
        try:
            if self._last and self._last.session and caller.backend.can.resumes:
                self._last = await caller.call("", attempt.reader, self._last.session)
            else:
                prompt = attempt.reader.prompt(attempt.action.prompt, attempt.node)
                prompt += EARLIER_WORK if self._last or _checkout_has_moved(attempt) else ""
                self._last = await _call(attempt, caller, prompt, self._continued)
        finally:
            attempt.spend = caller.take_spend()
        save_session(attempt, attempt.action, self._last.session)
        return self._last.output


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
    is_continued = _is_continued(continued, caller)
    attempt.binding["sessionOrigin"] = "resumed" if is_continued else "fresh"
    if continued.why == "named":
        attempt.diagnostics["sessionForked"] = True
    elif continued.why == "saved" and is_continued:
        resumed = {"provider": caller.backend.model.provider, "scope_key": attempt.run.launch.conversation}
        attempt.log("node_session_resumed", {**resumed, "provider_session_id_preview": continued.session.id[:8]})
    return turn


AGENT = Kind(
    name="agent", describe=describe, prepare=prepare, is_work=True, uses_checkout=True, default_retry=DEFAULT_RETRY
)
