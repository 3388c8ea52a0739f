"""The one life of every node: take a seat, record the start, do the work, check it, record the end, retry."""

from __future__ import annotations

import asyncio
from contextlib import nullcontext, suppress

from wf.engine.base.failures import InterruptedWorkError, NodeError, Skip, as_node_error
from wf.engine.base.outputs import Output
from wf.engine.base.tasks import uninterrupted
from wf.engine.context.attempt import Attempt
from wf.engine.decide.retries import next_retry
from wf.engine.execute.kind import Work, kind_of
from wf.engine.execute.recovery import schedule_takeover_retry
from wf.engine.work.contracts import Contract
from wf.engine.work.pauses import wait_for_quota
from wf.errors import WfError
from wf.language.plan import FAN_OUT_MARKER, Action, Agent
from wf.records.conversations import INTERRUPTED, SESSION_BEGAN
from wf.store.database import StoreError


async def run_node(attempt: Attempt[Action]) -> None:
    """Returns once the node has settled."""
    run, node = attempt.run, attempt.node
    policy = (node.retry or attempt.kind.default_retry) if attempt.kind.is_work else None
    contract = Contract(attempt)
    if attempt.state == "suspended":
        await wait_for_quota(attempt)
    elif not attempt.record:
        await run.hold.wait_out()
    while error := await _try_once(attempt, contract):
        if isinstance(error, InterruptedWorkError):
            if error.resume_at:
                await wait_for_quota(attempt, error)
            continue
        wait = next_retry(policy, error, attempt.entry.retries, isinstance(node.action, Agent))
        if wait is None or run.history.budget_refusal:
            return
        attempt.log("node_retry_scheduled", wait.to_event(node.id))
        await run.hold.sleep(wait.delay_ms / 1000)


async def _try_once(attempt: Attempt[Action], contract: Contract) -> NodeError | None:
    run = attempt.run
    async with run.seats.take(attempt.node.read_only) if attempt.kind.is_work else nullcontext():
        run.attempts[attempt] = None
        try:
            await _work(attempt, contract)
        except asyncio.CancelledError:
            await attempt.processes.end()
            if run.placement and run.stop and run.stop.kind == "abandon":
                await uninterrupted(_hand_over_conversation(attempt))
            _record_interruption(attempt)
            raise
        except Exception as caught:
            await attempt.processes.end()
            if isinstance(caught, StoreError) or run.stop:
                raise
            error = as_node_error(caught)
            breach = None
            with suppress(WfError):
                await attempt.checkpoint()
                breach = await contract.forbidden_change()
            if isinstance(error, InterruptedWorkError) and not breach:
                attempt.log(INTERRUPTED, {"spend": attempt.spend} if attempt.spend else {})
                attempt.suspend("wait")
                return error
            if breach:
                error.message += f"\n{breach.message}"
            attempt.fail(error)
            # A retry would take the changed checkout as its starting point, and pass.
            return None if breach else error
        finally:
            del run.attempts[attempt]
            attempt.processes.release()
    return None


async def _work(attempt: Attempt[Action], contract: Contract) -> None:
    node, work = attempt.node, kind_of(attempt.node).prepare(attempt)
    # A node that is still paused is entered again without a start row, so continuing a run costs it none.
    if attempt.state != "suspended" or attempt.kind.is_work:
        await attempt.start()
    attempt.record_trace()
    if attempt.kind.is_work:
        await attempt.run.files.enter(attempt)
    await contract.note_checkout()
    result = await _perform(attempt, work)
    while attempt.steering and attempt.verdict is None and isinstance(node.action, Agent):
        result = await _perform(attempt, work)  # A message has come since the agent's last request.
    attempt.is_closing = True
    if isinstance(result, Skip):
        await attempt.checkpoint()
        attempt.skip(result)
        return
    contract.check_output(result)
    await attempt.run.files.leave(attempt)
    breach = await contract.forbidden_change()
    if breach:
        await attempt.processes.end()
    elif node.output_type:
        attempt.diagnostics["outputType"] = node.output_type
        item = attempt.scope.prefix if FAN_OUT_MARKER in attempt.scope.prefix else None
        shown = attempt.run.masker.mask_chunks(result.chunks())
        attempt.run.typed_artifacts.write(node.id, node.output_type, shown, attempt.scope.loop_path, item)
    await attempt.checkpoint()
    attempt.complete(result)
    if breach:
        attempt.amend(breach)


async def _perform(attempt: Attempt[Action], work: Work) -> Output | Skip:
    """The kind's own work, unless a report or a limit ends it first."""
    if attempt.kind.is_work and attempt.run.hold:
        raise InterruptedWorkError  # The pause came while the attempt was being prepared.
    try:
        async with asyncio.timeout(None) as attempt.alarm:
            result = await work()
        if isinstance(attempt.verdict, InterruptedWorkError):
            attempt.verdict = None  # The work was quicker than the pause.
    except (TimeoutError, NodeError):
        if attempt.verdict is None:
            raise
    finally:
        attempt.alarm = None
    if attempt.verdict is None:
        return result
    await attempt.processes.end()
    if isinstance(attempt.verdict, NodeError):
        raise attempt.verdict
    return attempt.verdict


async def _hand_over_conversation(attempt: Attempt[Action]) -> None:
    """Another worker can go on from an agent's session only together with the files that the agent has written."""
    if attempt.state == "started" and attempt.entry.progress.session:
        try:
            await attempt.checkpoint()
        except WfError:
            attempt.log(SESSION_BEGAN, {"session": None})


def _record_interruption(attempt: Attempt[Action]) -> None:
    """Only a node that calls a provider knows something that the log lacks. `recovery` closes the others."""
    stop = attempt.run.stop
    if stop and stop.kind != "broken" and attempt.state == "started" and attempt.kind.uses_checkout:
        attempt.fail(stop.node_error())
        if stop.kind == "abandon":
            schedule_takeover_retry(attempt.run, attempt.entry)
