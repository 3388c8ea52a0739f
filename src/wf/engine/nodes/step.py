"""`bash` and `script`: one command, or a list that stops at its first failure."""

from __future__ import annotations

from functools import partial

from wf.engine.base.failures import NodeError, Skip
from wf.engine.base.outputs import Output, capped
from wf.engine.context.attempt import Attempt
from wf.engine.execute.kind import Kind, Work
from wf.engine.work.cleanup import check_set_up, register_cleanup
from wf.engine.work.commands import Finished, output_of, run_command
from wf.engine.work.contracts import conforming
from wf.language.plan import Code, Exec
from wf.language.values import parse_json
from wf.records.wording import excerpt


def prepare(attempt: Attempt[Exec]) -> Work:
    return partial(attempt.world.step, attempt, partial(_run_commands, attempt))


async def _run_commands(attempt: Attempt[Exec]) -> Output | Skip:
    run, node, action = attempt.run, attempt.node, attempt.action
    await register_cleanup(attempt)
    finished: list[Finished] = []
    for index, command in enumerate(action.commands, 1):
        subject = "The command"
        if action.is_list and isinstance(command, Code):
            attempt.processes.shown.update(command=command.written, index=index, total=len(action.commands))
            subject = f"Command {index} of {len(action.commands)}"
        last = await run_command(attempt, command, attempt.reader, node.timeout_ms, action)
        if last.exit_code is None and action.skip_on_timeout:
            return Skip("timeout", {"kind": "timeout"})
        if last.exit_code is None:
            seconds = (node.timeout_ms or 0) / 1000
            raise NodeError("timeout", f"{subject} timed out after {seconds:g} s.{last.last_words}")
        if last.exit_code:
            attempt.log("node_exited", {"exit_code": last.exit_code})
            problem = f"{subject} exited with code {last.exit_code}{last.at_line}."
            raise NodeError("exec_failed", problem + last.last_words)
        if last.stderr_tail.strip():
            run.services.observer.stderr(run.id, attempt.path, last.stderr_tail)
        finished.append(last)
    await check_set_up(attempt)
    output = await output_of(attempt, finished)
    if node.schema is None:
        return output
    try:
        value = parse_json(output.whole_text())
    except ValueError as error:
        problem = (
            f"output_format needs stdout to be one JSON document ({error}); it begins {excerpt(output.text, 80)!r}."
        )
        raise NodeError("output_contract", problem) from error
    return capped(conforming(value, node.schema), run.spills, attempt.path)


STEP = Kind(
    name="exec", describe=lambda action: {"runtime": action.runtime}, prepare=prepare, is_work=True, uses_checkout=True
)
