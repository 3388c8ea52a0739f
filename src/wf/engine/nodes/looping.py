"""What `loop` and `loop_group` share: iterate, test for completion, and ask a person if the loop is interactive."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from wf.engine.base.failures import NodeError
from wf.engine.base.outputs import Output
from wf.engine.context.attempt import Attempt
from wf.engine.context.references import Reader
from wf.engine.decide.signals import gives_signal, without_signals
from wf.engine.work.commands import CANNOT_RUN, run_command
from wf.engine.work.contracts import produces_is_all_and_holds
from wf.engine.work.pauses import REJECT, approval_style, cancel_run, text_of, wait_for
from wf.language.plan import Action, Loop, LoopControl
from wf.records.wording import excerpt

SHOWN_AT_THE_GATE = 500


class Iteration(NamedTuple):
    output: Output
    """As produced, signals included."""
    reader: Reader
    """What `until_bash` and the gate's message see."""
    worked_at: int = 0
    """The position of its last result. A completion test from before then is out of date."""
    earns_another: bool = False
    """A person answered in it, which allows one more iteration past the bound."""
    session: str | None = None


async def repeat(
    attempt: Attempt[Action], control: LoopControl, work: Callable[[int, str], Awaitable[Iteration]]
) -> Output:
    """`work` takes the iteration's number and a person's feedback. It must not redo what the log already holds."""
    progress = attempt.entry.progress
    attempt.diagnostics["maxIterations"] = control.max_iterations
    number = progress.iteration + 1 if _was_overturned(attempt) else max(progress.iteration, 1)
    while True:
        attempt.diagnostics["iteration"] = number
        about = {"nodeId": attempt.node.id, "iteration": number}
        if progress.iteration != number:
            attempt.run.budgets.fail_if_refused()
            attempt.log("loop_iteration_started", {**about, "maxIterations": control.max_iterations})
        began = time.monotonic()
        done = await work(number, feedback_for(attempt, number))
        if number not in progress.verdicts or progress.verdicts[number][1] < done.worked_at:
            finding = await _test_completion(attempt, control, done, number)
            session = {"session_id": done.session} if done.session else {}
            attempt.log("loop_iteration_completed", {**about, **finding, **session, "duration": elapsed_ms(began)})
        met, may_go_on = progress.verdicts[number][0], done.earns_another or number < control.max_iterations
        is_gated = control.gate_message is not None and not (met and control.signal_completes)
        if is_gated and await _ask(attempt, control, done, number, met):
            met, may_go_on = False, True
        if attempt.steering and isinstance(attempt.action, Loop) and (met or not may_go_on):
            met, may_go_on = False, True  # A person's message has come since the agent's last request.
        if met:
            return without_signals(done.output, control.until)
        if not may_go_on:
            raise NodeError("max_iterations", _exhausted(control, done.output))
        number += 1


def feedback_for(attempt: Attempt[Action], number: int) -> str:
    """What a person said about the iteration before."""
    answers = attempt.entry.progress.answers
    return text_of(answers[number - 1][0]) if number - 1 in answers else ""


def _was_overturned(attempt: Attempt[Action]) -> bool:
    """Whether the loop met its condition and then broke a promise, such as `produces`, that is still broken."""
    progress = attempt.entry.progress
    met, found_at = progress.verdicts.get(progress.iteration, (False, 0))
    return met and progress.broke_contract_at > found_at and not produces_is_all_and_holds(attempt)


def elapsed_ms(since: float) -> int:
    return round((time.monotonic() - since) * 1000)


async def _test_completion(
    attempt: Attempt[Action], control: LoopControl, done: Iteration, number: int
) -> dict[str, Any]:
    structured = done.output.structured
    if control.until_field and isinstance(structured, dict) and structured.get(control.until_field) is True:
        return {"completionDetected": True}
    if control.until and gives_signal(done.output.whole_text(), control.until, attempt.node.dialect == "archon"):
        return {"completionDetected": True}
    if control.until_bash is None:
        return {"completionDetected": False}
    test = partial(_run_check, attempt, control, done, number)
    exit_code = await attempt.world.check(attempt, done.reader, test)
    return {"completionDetected": exit_code == 0, "checkExitCode": exit_code}


async def _run_check(attempt: Attempt[Action], control: LoopControl, done: Iteration, number: int) -> int:
    assert control.until_bash is not None
    run = attempt.run
    async with run.seats.take(attempt.node.read_only):
        await attempt.start()
        await run.files.enter(attempt)
        check = await run_command(attempt, control.until_bash, done.reader, control.check_timeout_ms)
        await attempt.checkpoint()
    if check.exit_code is None:
        seconds = (control.check_timeout_ms or 0) / 1000
        raise NodeError("timeout", f"until_bash timed out after {seconds:g} s.{check.last_words}")
    if check.exit_code in CANNOT_RUN:
        problem = f"until_bash could not run its command{check.at_line} (exit code {check.exit_code})"
        if attempt.entry.progress.check_exits.get(number - 1) in CANNOT_RUN:
            raise NodeError("config", f"{problem}, twice in a row.{check.last_words}")
        attempt.notice(f"{problem}. If that happens again, the node fails.{check.last_words}")
    return check.exit_code


async def _ask(attempt: Attempt[Action], control: LoopControl, done: Iteration, number: int, met: bool) -> str:
    """A person's feedback on an iteration, if they gave any."""

    def describe() -> Mapping[str, Any]:
        assert control.gate_message is not None
        standing = f"Iteration {number} {'met' if met else 'did not meet'} the loop's completion condition."
        shown = excerpt(without_signals(done.output, control.until).text, SHOWN_AT_THE_GATE)
        message = "\n\n".join(filter(None, (standing, shown, done.reader.text(control.gate_message))))
        question = {"kind": "interactive_loop", "form": "approval", "message": message}
        return {**question, "iteration": number, "completionSignaled": met}

    answer = await wait_for(attempt, approval_style("interactive_loop"), describe, number)
    if answer["decision"] == REJECT:
        await cancel_run(attempt, text_of(answer) or f"'{attempt.path}' was rejected.")
    return text_of(answer)


def _exhausted(control: LoopControl, last: Output) -> str:
    message = f"The loop reached max_iterations ({control.max_iterations}) without completing."
    if control.until and control.until in last.text:
        signal = control.until
        message += f" Its last output mentions {signal}, but not as its last line"
        message += f" or as <promise>{signal}</promise> outside code."
    return message
