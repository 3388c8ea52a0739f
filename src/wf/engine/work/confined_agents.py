"""Puts an agent's call in a sandbox, in which its provider keeps its own key and login."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from wf.engine.context.attempt import Attempt
from wf.engine.work.confinement import Grants, confined, note_refusals
from wf.host.sandbox.session import Sandbox
from wf.language import plan
from wf.language.capabilities import Capabilities
from wf.language.plan import Action
from wf.providers import hosted
from wf.providers.needs import needs_of
from wf.providers.protocol import AgentReply, AgentRequest, Emit, Meter, Provider, ProviderError


@asynccontextmanager
async def confined_agent(
    attempt: Attempt[Action], settings: plan.Sandbox, provider: Provider, request: AgentRequest, can: Capabilities
) -> AsyncIterator[tuple[Provider, AgentRequest]]:
    """What to call in place of the two, for as long as the block lasts."""
    needs = needs_of(request.provider, request.settings, request.env)
    if needs.is_confined_itself:
        servers = [server["url"] for server in request.mcp_servers.values() if "url" in server]
        needs = needs._replace(urls=[*needs.urls, *servers])
    plugins = [os.path.join(request.cwd, os.path.expanduser(each)) for each in request.options.get("plugins", ())]
    # A link in the checkout, where an agent could have made it, must not uncover what it leads to.
    readable = [path for path in plugins if os.path.realpath(path) == os.path.normpath(path)]
    grants = Grants(readable, [] if can.confines else [request.session_dir], needs)
    async with confined(attempt, settings, request.env, grants) as sandbox:
        env = sandbox.env | {name: request.env[name] for name in needs.keys if name in request.env}
        yield (
            _Watched(provider if can.confines else hosted, attempt, sandbox),
            request._replace(env=env, sandbox=sandbox),
        )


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
