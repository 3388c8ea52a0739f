"""`cancel`: ends the run."""

from wf.engine.attempt import Attempt
from wf.engine.nodes.kind import Kind, plain
from wf.engine.outputs import Output
from wf.engine.pauses import cancel_run
from wf.language.plan import Halt


async def perform(attempt: Attempt) -> Output:
    assert isinstance(attempt.node.action, Halt)
    await cancel_run(attempt, attempt.reader.text(attempt.node.action.reason))


KIND = Kind(plain("halt"), perform)
