"""One agent call: ask the model, run the tools it asks for, and repeat until it answers.

Every message is in the session before anything is done about it, so a call that is cut short at any point can go on.
"""

import asyncio
from contextlib import AsyncExitStack

from wf.providers.anthropic.client import open_client
from wf.providers.anthropic.compaction import Compactor
from wf.providers.anthropic.instructions import project_instructions
from wf.providers.anthropic.model import Model
from wf.providers.anthropic.output_format import document_in
from wf.providers.anthropic.parameters import Parameters
from wf.providers.anthropic.sessions import Session, text_block
from wf.providers.anthropic.stream import Turn
from wf.providers.anthropic.toolbox import Toolbox, heartbeat, interrupted_results
from wf.providers.anthropic.tools import built_in_tools
from wf.providers.protocol import AgentReply, AgentRequest, Emit, Meter, OutputContractError, ProviderError
from wf.providers.structured import SchemaMissError

_MAX_PAUSES = 20
_PAUSED = ("pause_turn", "compaction")
_FINISHED = ("end_turn", "stop_sequence", "tool_use")
_NO_ANSWER = {
    "max_tokens": "the reply was cut off at the output limit; ask for less, or raise assistants.anthropic.max_tokens",
    "model_context_window_exceeded": (
        "the session outgrew the model's context window; use `context: fresh`, "
        "or lower assistants.anthropic.compact_at_tokens"
    ),
    "refusal": "the model refused the request",
}


async def call(request: AgentRequest, meter: Meter, emit: Emit) -> AgentReply:
    session = await asyncio.to_thread(Session, request.session_dir, request.session, emit)
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(open_client(request.env))
        tools = built_in_tools(request)
        if request.mcp_servers:
            from wf.providers.anthropic.mcp_servers import connect

            with heartbeat(emit):
                tools += await connect(request, stack, emit)
        toolbox = Toolbox(tools, request, emit)
        parameters = Parameters(request, toolbox.definitions, project_instructions(request, emit), emit)
        model = Model(client, request, parameters, session, meter, emit)
        compactor = Compactor(session, model, request, emit)
        await _open(request, session, parameters.digest, compactor)
        text = await _converse(request, session, model, toolbox, compactor)
    await session.sync()
    return AgentReply(text if request.schema is None else document_in(text, request.schema), session.id)


async def _open(request: AgentRequest, session: Session, setting: str, compactor: Compactor) -> None:
    """Leaves the session ready for a request, and tells the supervisor of it."""
    goes_on = request.was_cut_short and bool(session.messages)
    interrupted = session.unanswered_calls
    lacks_only_a_reply = goes_on and not interrupted and session.messages[-1]["role"] == "user"
    session.begin(setting, keeps_thinking=goes_on and setting == session.setting)
    if interrupted:
        session.add("user", interrupted_results(interrupted))
    if not goes_on:
        await compactor.before_prompt(request.prompt)
        session.set_task(request.prompt)
    elif not lacks_only_a_reply:
        session.add("user", [text_block(request.prompt)])
    await session.sync()
    if session.id:
        request.supervisor.session_began(session.id)
    if goes_on:
        await compactor.in_mid_turn()


async def _converse(
    request: AgentRequest, session: Session, model: Model, toolbox: Toolbox, compactor: Compactor
) -> str:
    turns = pauses = 0
    while True:
        turn = await model.take_turn()
        turns += 1
        _require_usable(turn, session)
        session.add("assistant", turn.content, turn.context_tokens)
        if turn.stop_reason not in _PAUSED and not turn.tool_calls:
            return turn.text
        if request.max_turns is not None and turns >= request.max_turns:
            raise OutputContractError(f"the agent had not finished after max_turns ({request.max_turns})")
        if turn.tool_calls:
            pauses = 0
            for use in turn.tool_calls:
                await session.sync()
                session.add("user", [await toolbox.run(use, use["id"] in turn.garbled)])
            await compactor.in_mid_turn()
        elif (pauses := pauses + 1) > _MAX_PAUSES:
            raise OutputContractError(f"the model paused {pauses} times in a row without finishing")


def _require_usable(turn: Turn, session: Session) -> None:
    """No text is returned or kept, and no tool is run, from a turn that did not end properly."""
    reason = turn.stop_reason
    if reason == "schema_enforcement_failed":
        raise SchemaMissError("the API discarded it for not matching the schema", session.id)
    if reason in _NO_ANSWER:
        raise OutputContractError(_NO_ANSWER[reason] + (f": {turn.explanation}" if turn.explanation else ""))
    if reason not in _FINISHED + _PAUSED:
        raise ProviderError("unknown", f"the model stopped for a reason that wf does not know: {reason}")
