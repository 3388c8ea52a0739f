"""The sandbox around one call to an agent, or one command of a step. Import it only for a node that is confined.

However the work ends, what it should not have changed is put back before wf runs git in the checkout again.
"""

from __future__ import annotations

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator, Collection, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import NamedTuple

from wf.engine.base.failures import NodeError
from wf.engine.context.attempt import Attempt
from wf.engine.context.run import Run
from wf.engine.log.open_attempt import OpenAttempt
from wf.engine.work.reports import take_report
from wf.errors import WfError
from wf.host.sandbox.defaults import checkout_of, default_policy
from wf.host.sandbox.policy import Policy
from wf.host.sandbox.reports import Report
from wf.host.sandbox.session import Sandbox, confine
from wf.host.sandbox.undo import in_brief
from wf.host.secrets import is_secret
from wf.language import plan
from wf.language.places import Places, env_files
from wf.language.plan import Action
from wf.providers.needs import Needs
from wf.providers.protocol import SessionLostError


class Grants(NamedTuple):
    """What one piece of work needs besides the checkout and the run's own folders."""

    readable: Sequence[str] = ()
    writable: Sequence[str] = ()
    provider: Needs = Needs()


@asynccontextmanager
async def confined(
    attempt: Attempt[Action], settings: plan.Sandbox, env: Mapping[str, str], grants: Grants
) -> AsyncIterator[Sandbox]:
    """Raises NodeError on the way out if something had to be undone."""
    run = attempt.run
    readable = [*grants.readable, env["TYPED_ARTIFACTS_FILE"], *attempt.processes.scratch_files, *_relatives(run)]
    policy = await asyncio.to_thread(_policy, attempt, settings, env, grants._replace(readable=readable))
    keep, sandbox = granted_variables(attempt, env, grants.provider), None
    try:
        async with confine(policy, env, keep=keep, on_report=partial(_receive, attempt)) as sandbox:
            for warning in sandbox.warnings:
                attempt.notice(warning)
            try:
                yield sandbox
            except BaseException as error:
                if not isinstance(error, SessionLostError):
                    await attempt.processes.end()  # First, so that nothing changes a hook after the undo.
                raise
    except BaseException as error:
        if sandbox and sandbox.undone:
            _fail_for_undo(attempt, sandbox, isinstance(error, asyncio.CancelledError))
        raise
    finally:
        for sentence in in_brief(sandbox.settings_put_back if sandbox else ()):
            attempt.notice(sentence)
    if sandbox.undone:
        _fail_for_undo(attempt, sandbox, is_cancelled=False)


def note_refusals(attempt: OpenAttempt, sandbox: Sandbox, output: str) -> None:
    """If the node fails later, or one around it does, the error names the keys that would allow what was refused."""
    hints = dict.fromkeys(sandbox.explain(output))
    each: OpenAttempt | None = attempt
    while hints and each:
        each.processes.hints |= hints
        each = each.location.container


def _policy(attempt: Attempt[Action], settings: plan.Sandbox, env: Mapping[str, str], grants: Grants) -> Policy:
    run, needs = attempt.run, grants.provider
    checkout = checkout_of(run.cwd, env)
    return default_policy(
        checkout=checkout,
        wf_home=run.services.home,
        env=env,
        writable=[run.folders.artifacts, run.folders.state, *grants.writable],
        readable=grants.readable,
        env_files=[*env_files(run.places), *env_files(Places(run.cwd, checkout, run.services.home))],
        own=needs.paths,
        own_settings=needs.settings,
        model_urls=needs.urls,
        secrets=attempt.node.secrets,
        settings=settings,
    )


def granted_variables(attempt: Attempt[Action], env: Mapping[str, str], needs: Needs) -> Collection[str]:
    """A message or an input is the node's to read even if it quotes a URL with a password."""
    given = [name for name in env if name.startswith(("INPUTS_", "LOOP_")) and not is_secret(name)]
    own = needs.keys if needs.is_confined_itself else ()
    return {*attempt.node.secrets, *attempt.node.env, *attempt.run.variables, *given, *own}


def _relatives(run: Run) -> Iterator[str]:
    """The artifacts of its callers, and of the other runs of its family that an input or a child's result names."""
    folder = os.path.dirname(run.folders.artifacts)
    results = (each.result for each in run.history.entries.values() if each.result)
    texts = [run.launch.message, repr(run.launch.inputs)]
    texts += [result.get("node_output", "") for result in results if result["node"]["kind"] == "workflow"]
    named = {run_id for text in texts for run_id in re.findall(r"/artifacts/([0-9a-f-]{36})", text)}
    family = (row.id for row in map(run.store.runs.find, named) if row and row.root_id == run.row.root_id)
    return (f"{folder}/{run_id}" for run_id in {*run.launch.ancestors, *family} - {run.id})


async def _receive(attempt: Attempt[Action], report: Report) -> None:
    run = attempt.run
    is_own_run = report.run == "last" or (report.run and run.id.startswith(report.run.lower()))
    if not (is_own_run and report.node in (attempt.path, attempt.node.id)):
        own = 'wf report "$WF_RUN_ID" "$WF_NODE_PATH"'
        raise WfError("report_ignored", f"A confined node can report only its own result: {own}")
    is_taken = take_report(run, {**report.result, "path": attempt.path, "attempt_id": attempt.id})
    run.journal.commit()
    if not is_taken:
        raise WfError("report_ignored", f"'{report.node}' has its result already, so the report changed nothing.")


def _fail_for_undo(attempt: Attempt[Action], sandbox: Sandbox, is_cancelled: bool) -> None:
    """It outweighs a report, a pause and a timeout, after which the node could go on to pass. A stopped run stops."""
    error = NodeError("fatal", "\n".join(f"{each}." for each in sandbox.undone))
    if attempt.verdict is not None:
        attempt.verdict = error
    elif is_cancelled and (attempt.run.stop or attempt.deadline is None or time.time() < attempt.deadline):
        attempt.notice(error.message)
    else:
        raise error
