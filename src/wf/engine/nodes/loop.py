"""`loop`: one agent, prompted turn after turn. Each answer is in the log before anything is decided from it."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from wf.engine.base.failures import NodeError
from wf.engine.base.outputs import ABSENT, EMPTY, Output, Session, Turn
from wf.engine.context.attempt import Attempt
from wf.engine.context.references import Reader
from wf.engine.decide.retries import next_retry
from wf.engine.decide.signals import without_signals
from wf.engine.execute.kind import Kind, Work
from wf.engine.nodes.looping import Iteration, elapsed_ms, repeat
from wf.engine.work.turns import DEFAULT_RETRY, Caller
from wf.language.plan import Loop
from wf.providers.protocol import SessionLostError
from wf.records.traces import is_check


def prepare(attempt: Attempt[Loop]) -> Work:
    caller = Caller(attempt, attempt.action.settings)
    attempt.binding["sessionOrigin"] = "fresh"
    if attempt.state == "suspended":
        attempt.binding = attempt.entry.data["binding"].copy()
    return partial(_work, attempt, caller)


async def _work(attempt: Attempt[Loop], caller: Caller) -> Output:
    node, action = attempt.node, attempt.action
    turns = attempt.entry.progress.turns

    async def one_iteration(number: int, feedback: str) -> Iteration:
        before = _turn(attempt, turns[number - 1]) if number - 1 in turns else Turn(EMPTY, None)
        previous = without_signals(before.output, action.control.until).text
        variables = {"LOOP_USER_INPUT": feedback, "LOOP_PREV_OUTPUT": previous, "iteration": number}
        if number not in turns:
            continues = caller.backend.can.resumes and not action.control.fresh_context
            reader = Reader(attempt.scope, node.frames, variables)
            await _answer(attempt, caller, number, reader, before.session if continues else None)
        turn = _turn(attempt, turns[number])
        attempt.session_id = turn.session.id if turn.session else None
        reader = Reader(attempt.scope, node.frames, variables, strict=True)
        return Iteration(turn.output, reader, session=attempt.session_id)

    return await repeat(attempt, action.control, one_iteration)


def _turn(attempt: Attempt[Loop], answered: Mapping[str, Any]) -> Turn:
    paths = attempt.node.schema.paths if attempt.node.schema else None
    provider = answered.get("provider", attempt.binding["provider"])
    session = Session(provider, answered["session_id"]) if "session_id" in answered else None
    return Turn(Output(answered["output"], answered.get("structured_output", ABSENT), paths), session)


async def _answer(attempt: Attempt[Loop], caller: Caller, number: int, reader: Reader, session: Session | None) -> None:
    """Get this iteration's answer into the log. Retries do not use up iterations."""
    prompt = reader.prompt(attempt.action.prompt, attempt.node)
    while True:
        try:
            async with attempt.run.seats.take(attempt.node.read_only):
                caller.bind()
                await attempt.start()
                attempt.run.budgets.admit_work()
                return await _call(attempt, caller, number, prompt, reader, session)
        except SessionLostError:
            attempt.notice("The loop's session is gone, so this iteration starts fresh.")
            attempt.binding["sessionOrigin"], session = "resume-failed-cold", None
        except NodeError as error:
            wait = next_retry(attempt.node.retry or DEFAULT_RETRY, error, attempt.entry.retries, is_agent=False)
            if wait is None or (attempt.deadline and time.time() >= attempt.deadline):
                raise
            attempt.log("node_retry_scheduled", {**wait.to_event(attempt.node.id), "iteration": number})
            await attempt.run.hold.sleep(wait.delay_ms / 1000)


async def _call(
    attempt: Attempt[Loop], caller: Caller, number: int, prompt: str, reader: Reader, session: Session | None
) -> None:
    about = {"nodeId": attempt.node.id, "iteration": number}
    began = time.monotonic()
    await attempt.run.files.enter(attempt)
    try:
        try:
            turn = await caller.call(prompt, reader, session)
        except (NodeError, SessionLostError):
            await attempt.processes.end()
            await attempt.run.files.leave(attempt)
            raise
        await attempt.checkpoint()
    except BaseException as error:
        why = str(error) or "The call was stopped."
        attempt.log(
            "loop_iteration_failed",
            {**about, "duration": elapsed_ms(began), "error": why, "spend": caller.take_spend()},
        )
        raise
    answered = {**about, **caller.who, "output": turn.output.text, "spend": caller.take_spend()}
    if turn.output.structured is not ABSENT:
        answered["structured_output"] = turn.output.structured
    if turn.session:
        answered["session_id"] = turn.session.id
    attempt.log("loop_turn_answered", answered)


def outlasts(action: Loop, changed: Sequence[str]) -> bool:
    """Its turns hold while only the test of their outcome has changed."""
    return all(map(is_check, changed))


LOOP = Kind(
    name="loop",
    describe=lambda action: {"command": action.command} if action.command else {},
    prepare=prepare,
    outlasts=outlasts,
    uses_checkout=True,
    pause_point="interactive_loop",
)
