"""Opens an ACP session, and sets its model and effort."""

from collections.abc import Sequence
from typing import Any

import acp
from acp import schema
from acp.client.connection import ClientSideConnection

from wf.language.capabilities import EFFORTS
from wf.providers import events
from wf.providers.acp.agent import Agent
from wf.providers.acp.turn import failure_of
from wf.providers.protocol import Emit, ProviderError, SessionLostError

_WE_HANDLE = schema.ClientCapabilities.model_validate({"session": {"tokenUsage": {}}})


async def open_session(connection: ClientSideConnection, agent: Agent, emit: Emit) -> tuple[str, bool]:
    """The session's id, and whether the agent can come back to a session."""
    request = agent.request
    greeting = await connection.initialize(protocol_version=acp.PROTOCOL_VERSION, client_capabilities=_WE_HANDLE)
    emit(None)
    if greeting.protocol_version != acp.PROTOCOL_VERSION:
        raise ProviderError("misconfigured", f"{request.provider} speaks ACP version {greeting.protocol_version}")
    able = greeting.agent_capabilities or schema.AgentCapabilities()
    sessions = able.session_capabilities or schema.SessionCapabilities()
    ways: list[tuple[object, Any]] = [
        (sessions.fork, connection.fork_session),
        (sessions.resume, connection.resume_session),
        (able.load_session, connection.load_session),
    ]
    come_back = next((method for offered, method in ways if offered), None)
    servers = _mcp_servers(agent, able.mcp_capabilities or schema.McpCapabilities())
    if agent.session is None:
        opened = await connection.new_session(cwd=request.cwd, mcp_servers=servers)
    elif come_back is None:
        raise SessionLostError(f"{request.provider} cannot continue a session")
    else:
        try:
            opened = await come_back(session_id=agent.session, cwd=request.cwd, mcp_servers=servers)
        except acp.RequestError as error:
            # Agents agree on no code for a missing session.
            if failure_of(request.provider, error, "unknown").failure_class != "unknown":
                raise
            raise SessionLostError(f"{request.provider} no longer has the session") from error
    emit(None)
    agent.opened(opened.field_meta or {})
    session: str = getattr(opened, "session_id", agent.session or "")
    await _configure(connection, session, opened.config_options or [], agent, emit)
    return session, come_back is not None


async def _configure(
    connection: ClientSideConnection, session: str, options: Sequence[Any], agent: Agent, emit: Emit
) -> None:
    name = agent.request.provider
    for category, wanted in agent.choices.items():
        if wanted is None:
            continue
        option = next((each for each in options if each.category == category and each.type == "select"), None)
        value = _nearest_effort(wanted, option) if category == "thought_level" else wanted
        if value is None:
            emit(events.warning("option_ignored", f"{name} offers no choice of effort for this model"))
        elif option is None:
            fix = f"give it in assistants.{name}.command"
            raise ProviderError("misconfigured", f"{name} offers no choice of {category} over ACP: {fix}")
        elif value != option.current_value:
            # The choice of model decides which efforts there are.
            changed = await connection.set_config_option(config_id=option.id, session_id=session, value=value)
            options = changed.config_options


def _nearest_effort(wanted: str, option: Any) -> str | None:
    groups = option.options if option else ()
    offered = {choice.value for group in groups for choice in getattr(group, "options", [group])}
    if wanted in offered:
        return wanted
    rung = EFFORTS.index(wanted) if wanted in EFFORTS else 0
    return next((effort for effort in (*EFFORTS[rung::-1], *EFFORTS[rung:]) if effort in offered), None)


def _mcp_servers(agent: Agent, able: schema.McpCapabilities) -> list[Any]:
    request = agent.request
    servers: list[Any] = []
    for name, server in agent.mcp_servers.items():
        if "command" in server:
            variables = {**request.env, **server.get("env", {})}
            env = [schema.EnvVariable(name=key, value=value) for key, value in variables.items()]
            servers.append(
                schema.McpServerStdio(name=name, command=server["command"], args=server.get("args", []), env=env)
            )
            continue
        kind = "sse" if server.get("type") == "sse" else "http"
        if not getattr(able, kind):
            raise ProviderError("misconfigured", f"{request.provider} cannot reach MCP server '{name}' over {kind}")
        headers = [{"name": key, "value": value} for key, value in server.get("headers", {}).items()]
        model = schema.SseMcpServer if kind == "sse" else schema.HttpMcpServer
        servers.append(model.model_validate({"type": kind, "name": name, "url": server["url"], "headers": headers}))
    return servers
