"""Runs one prompt on an ACP agent."""

import logging
from functools import partial
from typing import cast

import acp
from acp.client.connection import ClientSideConnection
from pydantic import ValidationError

from wf.providers.acp.agent import Agent
from wf.providers.acp.copilot import Copilot
from wf.providers.acp.gemini import Gemini
from wf.providers.acp.opencode import OpenCode
from wf.providers.acp.pi import Pi
from wf.providers.acp.session import open_session
from wf.providers.acp.supervision import Supervision
from wf.providers.acp.turn import RECORD_ERRORS, Turn, failure_of
from wf.providers.agent_process import AgentProcess, scratch_folder, spawn
from wf.providers.protocol import AgentReply, AgentRequest, Emit, Meter, ProviderError

# The library logs a traceback for every update that it does not know.
logging.getLogger("acp").addHandler(logging.NullHandler())

_AGENTS: dict[str, type[Agent]] = {"opencode": OpenCode, "gemini": Gemini, "copilot": Copilot, "pi": Pi}


async def call(request: AgentRequest, meter: Meter, emit: Emit) -> AgentReply:
    request.supervisor.check()
    turn = Turn(request, meter, emit)
    with scratch_folder(request) as scratch:
        agent = _AGENTS.get(request.provider, Agent)(request, scratch)
        agent.prepare()
        program = (agent.command, request.cwd, agent.env, request.sandbox, agent.exit_seconds)
        try:
            async with spawn(request.provider, *program) as process:
                resumable = await _converse(process, agent, turn, emit)
        finally:
            if turn.session:
                _review(agent, turn)
    if failure := turn.stopped_by or turn.failure:
        raise failure
    return AgentReply(turn.text, turn.session if resumable else None)


def _review(agent: Agent, turn: Turn) -> None:
    meter = turn.meter
    try:
        agent.review(turn)
    except RECORD_ERRORS as error:
        # Without the record, success is not known.
        evidence = f"wf cannot read {agent.request.provider}'s record of the session: {error!r}"
        turn.failure, meter.tokens_unknown = turn.failure or ProviderError("unknown", evidence), True
    meter.cost_partial = meter.cost_usd is not None and meter.tokens_unknown


async def _converse(process: AgentProcess, agent: Agent, turn: Turn, emit: Emit) -> bool:
    """Whether the session can be continued later."""
    request = agent.request
    connection = acp.connect_to_agent(
        cast(acp.Client, turn), process, use_unstable_protocol=True, observers=[turn.observe]
    )
    try:
        session, resumable = await open_session(connection, agent, emit)
        agent.before_prompt(session)
        supervision = Supervision(agent, turn, resumable)
        turn.begin(session, agent.banner)
        exchange = _exchange(connection, turn, _prompt(agent, supervision.prompt))
        await supervision.follow(exchange, partial(connection.cancel, session_id=session))
        return resumable
    except ConnectionError as error:
        raise await process.death() from error
    except acp.RequestError as error:
        raise failure_of(request.provider, error, "misconfigured") from error
    except ValidationError as error:
        raise ProviderError("unknown", f"{request.provider} broke the Agent Client Protocol: {error}") from error
    finally:
        turn.flush()
        await connection.close()


async def _exchange(connection: ClientSideConnection, turn: Turn, prompt: acp.schema.TextContentBlock) -> None:
    try:
        turn.end(await connection.prompt(session_id=turn.session, prompt=[prompt]))
    except acp.RequestError as error:
        turn.fail(error)


def _prompt(agent: Agent, prompt: str) -> acp.schema.TextContentBlock:
    text = "\n\n".join(part for part in (*agent.preamble, prompt) if part)
    if text.lstrip().startswith("/"):
        text = f"Task:\n{text}"  # Agents run a leading slash as a command of their own.
    return acp.schema.TextContentBlock(type="text", text=text)
