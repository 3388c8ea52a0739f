"""Puts an agent's call in a sandbox, in which its provider keeps its own key and login."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from typing import Any

from wf.engine.context.attempt import Attempt
from wf.engine.work.confinement import Grants, confined, granted_variables, note_refusals
from wf.errors import WfError
from wf.host.sandbox.places import without_secrets
from wf.host.sandbox.policy import planted_link
from wf.host.sandbox.session import Sandbox
from wf.language import plan
from wf.language.capabilities import Capabilities
from wf.language.plan import Action, Json, McpConfig
from wf.providers import hosted
from wf.providers.mcp_config import read_mcp_servers
from wf.providers.needs import Needs, needs_of
from wf.providers.protocol import AgentReply, AgentRequest, Emit, Meter, Provider, ProviderError


@asynccontextmanager
async def confined_agent(
    attempt: Attempt[Action],
    settings: plan.Sandbox,
    provider: Provider,
    request: AgentRequest,
    can: Capabilities,
    mcp: McpConfig | None,
) -> AsyncIterator[tuple[Provider, AgentRequest]]:
    """What to call in place of the two, for as long as the block lasts."""
    needs = needs_of(request.provider, request.settings, request.env)
    mcp_file = os.path.realpath(mcp.path) if mcp else ""
    servers = _mcp_servers(attempt, mcp_file, mcp.secrets, request.env, needs) if mcp else {}
    if needs.is_confined_itself:
        needs = needs._replace(urls=[*needs.urls, *(server["url"] for server in servers.values() if "url" in server)])
    plugins = [os.path.join(request.cwd, os.path.expanduser(each)) for each in request.options.get("plugins", ())]
    # A link in the checkout, where an agent could have made it, must not uncover what it leads to.
    readable = [path for path in plugins if os.path.realpath(path) == os.path.normpath(path)]
    grants = Grants(readable, [] if can.confines else [request.session_dir], needs)
    async with confined(attempt, settings, request.env, grants) as sandbox:
        if mcp and not sandbox.policy.may_read(mcp_file) and (link := planted_link(mcp.path, sandbox.policy.rules)):
            problem = f"{link} is a link that an agent could have made, to a file that the sandbox hides"
            raise WfError("mcp_config_invalid", f"mcp: {problem}. If you mean {mcp_file}, name that.")
        env = sandbox.env | {name: request.env[name] for name in needs.keys if name in request.env}
        yield (
            _Watched(provider if can.confines else hosted, attempt, sandbox),
            request._replace(env=env, sandbox=sandbox, mcp_servers=servers),
        )


def _mcp_servers(
    attempt: Attempt[Action], path: str, named: Collection[str], env: Mapping[str, str], needs: Needs
) -> dict[str, Json]:
    """An earlier agent may have written the file, so it gets only the node's secrets and those `named` beforehand."""
    given = without_secrets(env, {*named, *granted_variables(attempt, env, needs)})
    return read_mcp_servers(path, given, withheld=env.keys() - given.keys())


class _Watched:
    """A provider whose failures, and those of its tools, are searched for what the sandbox refused."""

    def __init__(self, provider: Provider, attempt: Attempt[Action], sandbox: Sandbox) -> None:
        self._provider, self._attempt, self._sandbox = provider, attempt, sandbox

    async def call(self, request: AgentRequest, meter: Meter, emit: Emit) -> AgentReply:
        def hear(event: dict[str, Any] | None) -> None:
            if (
                event
                and event["type"] == "tool_call_update"
                and (event.get("status") == "failed" or event.get("exitCode"))
            ):
                note_refusals(self._attempt, self._sandbox, event.get("output", ""))
            emit(event)

        try:
            return await self._provider.call(request, meter, hear)
        except ProviderError as error:
            note_refusals(self._attempt, self._sandbox, error.evidence)
            raise
