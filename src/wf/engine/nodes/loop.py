"""`loop`: one agent, prompted turn after turn. Each answer is in the log before anything is decided from it."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping, Sequence
from typing import Any

from wf.engine.attempt import Attempt
from wf.engine.budget import admit_work
from wf.engine.failures import NodeError
from wf.engine.looping import Iteration, elapsed_ms, repeat
from wf.engine.nodes.kind import Kind
from wf.engine.outputs import ABSENT, EMPTY, Output
from wf.engine.references import Reader
from wf.engine.retries import next_retry
from wf.engine.signals import without_signals
from wf.engine.turns import DEFAULT_RETRY, Caller, Turn
from wf.language.plan import Loop, Node
from wf.providers.protocol import SessionLostError
from wf.records.traces import is_check


def identify(node: Node) -> dict[str, Any]:
    assert isinstance(node.action, Loop)
    return {"id": node.id, "kind": "loop", **({"command": node.action.command} if node.action.command else {})}


async def prepare(attempt: Attempt) -> None:
    assert isinstance(attempt.node.action, Loop)
    attempt.prepared = Caller(attempt, attempt.node.action.settings)
    attempt.binding["sessionOrigin"] = "fresh"
    if attempt.state == "suspended":
        attempt.binding = dict(attempt.record["binding"])


async def perform(attempt: Attempt) -> Output:
    node, action = attempt.node, attempt.node.action
    assert isinstance(action, Loop)
    turns = attempt.entry.progress.turns

    async def one_iteration(number: int, feedback: str) -> Iteration:
        before = _turn(attempt, turns[number - 1]) if number - 1 in turns else Turn(EMPTY, None)
        previous = without_signals(before.output, action.control.until).text
        variables = {"LOOP_USER_INPUT": feedback, "LOOP_PREV_OUTPUT": previous, "iteration": number}
        if number not in turns:
            continues = attempt.prepared.can.resumes and not action.control.fresh_context
            reader = Reader(attempt.scope, node.frames, variables)
            await _answer(attempt, action, number, reader, before.session if continues else None)
        turn = _turn(attempt, turns[number])
        attempt.session_id = turn.session
        reader = Reader(attempt.scope, node.frames, variables, strict=True)
        return Iteration(turn.output, reader, session=turn.session)

    return await repeat(attempt, action.control, one_iteration)


def _turn(attempt: Attempt, answered: Mapping[str, Any]) -> Turn:
    paths = attempt.node.schema.paths if attempt.node.schema else None
    return Turn(
        Output(answered["output"], answered.get("structured_output", ABSENT), paths), answered.get("session_id")
    )


async def _answer(attempt: Attempt, action: Loop, number: int, reader: Reader, session: str | None) -> None:
    """Get this iteration's answer into the log. Retries do not use up iterations."""
    prompt = reader.text(action.prompt)
    while True:
        try:
            async with await attempt.run.seat(attempt.node.read_only):
                await attempt.start()
                admit_work(attempt.run)
                return await _call(attempt, number, prompt, reader, session)
        except SessionLostError:
            attempt.run.notice(attempt.path, "The loop's session is gone, so this iteration starts fresh.")
            attempt.binding["sessionOrigin"], session = "resume-failed-cold", None
        except NodeError as error:
            wait = next_retry(attempt.node.retry or DEFAULT_RETRY, error, attempt.entry.retries, is_agent=False)
            if wait is None or (attempt.deadline and time.time() >= attempt.deadline):
                raise
            attempt.log("node_retry_scheduled", {**wait.to_event(attempt.node.id), "iteration": number})
            await asyncio.sleep(wait.delay_ms / 1000)


async def _call(attempt: Attempt, number: int, prompt: str, reader: Reader, session: str | None) -> None:
    caller: Caller = attempt.prepared
    about = {"nodeId": attempt.node.id, "iteration": number}
    began = time.monotonic()
    await attempt.run.files.enter(attempt)
    try:
        try:
            turn = await caller.call(prompt, reader, session)
        except (NodeError, SessionLostError):
            await attempt.end_processes()
            await attempt.run.files.leave(attempt)
            raise
        await attempt.checkpoint()
    except BaseException as error:
        why = attempt.run.mask(str(error)) or "The call was stopped."
        attempt.log(
            "loop_iteration_failed", {**about, "duration": elapsed_ms(began), "error": why, "spend": caller.spend}
        )
        raise
    answered = {**about, "output": turn.output.text, "spend": caller.spend}
    if turn.output.structured is not ABSENT:
        answered["structured_output"] = turn.output.structured
    if turn.session:
        answered["session_id"] = turn.session
    attempt.log("loop_turn_answered", answered)


def outlasts(node: Node, changed: Sequence[str]) -> bool:
    """Its turns hold while only the test of their outcome has changed."""
    return all(map(is_check, changed))


KIND = Kind(identify, perform, prepare, uses_checkout=True, pause_point="interactive_loop", outlasts=outlasts)
