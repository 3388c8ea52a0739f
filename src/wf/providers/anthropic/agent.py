"""One agent call: ask the model, run the tools it asks for, and repeat until it answers."""

import asyncio
from contextlib import AsyncExitStack

from wf.providers import events
from wf.providers.anthropic.client import open_client
from wf.providers.anthropic.compaction import Compactor
from wf.providers.anthropic.model import Model
from wf.providers.anthropic.output_format import document_in
from wf.providers.anthropic.sessions import Session, text_block
from wf.providers.anthropic.stream import Turn
from wf.providers.anthropic.toolbox import Toolbox, heartbeat
from wf.providers.anthropic.tools import built_in_tools
from wf.providers.protocol import AgentReply, AgentRequest, Emit, Meter, OutputContractError, ProviderError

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
    "schema_enforcement_failed": "the model's reply does not match output_format",
}


async def call(request: AgentRequest, meter: Meter, emit: Emit) -> AgentReply:
    session = await asyncio.to_thread(Session.fork, request.session_dir, request.session)
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(open_client(request.env))
        tools = built_in_tools(request.cwd, request.env)
        if request.mcp_servers:
            from wf.providers.anthropic.mcp_servers import connect

            with heartbeat(emit):
                tools += await connect(request, stack, emit)
        toolbox = Toolbox(tools, request, emit)
        model = Model(client, request, toolbox.definitions, meter, emit)
        text = await _converse(request, session, model, toolbox, emit)
    if request.schema is not None:
        text = document_in(text, request.schema)
    try:
        return AgentReply(text, await asyncio.to_thread(session.save))
    except OSError as error:
        # The work is done and paid for: failing here would repeat it.
        emit(events.warning("session_not_saved", f"the session cannot be continued later: {error.strerror}"))
        return AgentReply(text)


async def _converse(request: AgentRequest, session: Session, model: Model, toolbox: Toolbox, emit: Emit) -> str:
    compactor = Compactor(session, model, request, emit)
    await compactor.before_prompt()
    session.add("user", [text_block(request.prompt)])
    turns = pauses = 0
    while True:
        turn = await model.take_turn(session.messages)
        turns += 1
        _require_usable(turn)
        session.add("assistant", turn.content, turn.context_tokens)
        paused = turn.stop_reason in _PAUSED
        if not paused and not turn.tool_calls:
            return turn.text
        if request.max_turns is not None and turns >= request.max_turns:
            raise OutputContractError(f"the agent had not finished after max_turns ({request.max_turns})")
        if turn.tool_calls:
            pauses = 0
            session.add("user", [await toolbox.run(use, use["id"] in turn.garbled) for use in turn.tool_calls])
            await compactor.after_tools()
        elif (pauses := pauses + 1) > _MAX_PAUSES:
            raise ProviderError("transient", f"the model paused {pauses} times in a row without finishing")


def _require_usable(turn: Turn) -> None:
    """No text is returned, and no tool is run, from a turn that did not end properly."""
    reason = turn.stop_reason
    if reason in _NO_ANSWER:
        raise OutputContractError(_NO_ANSWER[reason] + (f": {turn.explanation}" if turn.explanation else ""))
    if reason == "server_timeout":
        raise ProviderError("transient", "the server timed out partway through the reply")
    if reason is None:
        raise ProviderError("transient", "the reply ended without a stop reason")
    if reason == "tool_use" and not turn.tool_calls:
        raise ProviderError("transient", "the model stopped to use a tool but named none")
    if reason not in _FINISHED + _PAUSED:
        raise ProviderError("unknown", f"the model stopped for a reason that wf does not know: {reason}")
