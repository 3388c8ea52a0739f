"""The one life of every node: take a seat, record the start, do the work, check it, record the end, retry."""

from __future__ import annotations

import asyncio
from contextlib import nullcontext, suppress

from wf.engine import contracts
from wf.engine.attempt import Attempt
from wf.engine.failures import NodeError, Skip, as_node_error
from wf.engine.outputs import Output
from wf.engine.recovery import schedule_takeover_retry
from wf.engine.retries import next_retry
from wf.errors import WfError
from wf.language.plan import FAN_OUT_MARKER, Agent
from wf.store.database import StoreError


async def run_node(attempt: Attempt) -> None:
    """Returns once the node has settled."""
    run, node = attempt.run, attempt.node
    policy = (node.retry or attempt.kind.default_retry) if attempt.kind.is_work else None
    while error := await _try_once(attempt):
        wait = next_retry(policy, error, attempt.entry.retries, isinstance(node.action, Agent))
        if wait is None or run.history.budget_refusal:
            return
        attempt.log("node_retry_scheduled", wait.to_event(node.id))
        await asyncio.sleep(0 if run.driver.stand_in else wait.delay_ms / 1000)


async def _try_once(attempt: Attempt) -> NodeError | None:
    run = attempt.run
    async with await run.seat(attempt.node.read_only) if attempt.kind.is_work else nullcontext():
        run.attempts[attempt] = None
        try:
            await _work(attempt)
        except asyncio.CancelledError:
            await attempt.end_processes()
            _record_interruption(attempt)
            raise
        except Exception as caught:
            await attempt.end_processes()
            if isinstance(caught, StoreError) or run.stop:
                raise
            error = as_node_error(caught)
            trespass = None
            with suppress(WfError):
                await attempt.checkpoint()
                trespass = await contracts.find_trespass(attempt)
            if trespass:
                error.message += f"\n{trespass.message}"
            attempt.fail(error)
            # A retry would take the changed checkout as its starting point, and pass.
            return None if trespass else error
        finally:
            del run.attempts[attempt]
            attempt.release_processes()
    return None


async def _work(attempt: Attempt) -> None:
    node, attempt.checkout_before = attempt.node, None
    if attempt.kind.prepare:
        await attempt.kind.prepare(attempt)
    # A node that is still paused is entered again without a start row, so continuing a run costs it none.
    if attempt.state != "suspended":
        await attempt.start()
    attempt.record_trace()
    if attempt.kind.is_work:
        await attempt.run.files.enter(attempt)
    if node.read_only:
        attempt.checkout_before = await contracts.checkout_state(attempt)
    result = await _perform(attempt)
    if isinstance(result, Skip):
        await attempt.checkpoint()
        attempt.skip(result)
        return
    contracts.check_output(attempt, result)
    await attempt.run.files.leave(attempt)
    trespass = await contracts.find_trespass(attempt)
    if trespass:
        await attempt.end_processes()
    elif node.output_type:
        attempt.diagnostics["outputType"] = node.output_type
        item = attempt.scope.prefix if FAN_OUT_MARKER in attempt.scope.prefix else None
        attempt.run.typed_artifacts.write(node.id, node.output_type, result.chunks(), attempt.scope.loop_path, item)
    await attempt.checkpoint()
    attempt.complete(result)
    if trespass:
        attempt.amend(trespass)


async def _perform(attempt: Attempt) -> Output | Skip:
    """The kind's own work, unless a report or a limit ends it first."""
    try:
        async with asyncio.timeout(None) as attempt.alarm:
            result = await attempt.kind.perform(attempt)
    except (TimeoutError, NodeError):
        if attempt.verdict is None:
            raise
    finally:
        attempt.alarm = None
    if attempt.verdict is None:
        return result
    await attempt.end_processes()
    if isinstance(attempt.verdict, NodeError):
        raise attempt.verdict
    return attempt.verdict


def _record_interruption(attempt: Attempt) -> None:
    """Only a node that calls a provider knows something that the log lacks. `recovery` closes the others."""
    stop = attempt.run.stop
    if stop and stop.kind != "broken" and attempt.state == "started" and attempt.kind.uses_checkout:
        attempt.fail(stop.node_error())
        if stop.kind == "abandon":
            schedule_takeover_retry(attempt.run, attempt.entry)
