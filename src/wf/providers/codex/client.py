"""Runs one turn on a Codex app server.

The SDK's own client is not used: it blocks a thread for every wait, so it cannot be cancelled, and it drops the
notifications of sub-agents, which carry their tokens.
"""

import os
from collections.abc import Mapping
from itertools import count

from codex_cli_bin import bundled_codex_path, bundled_path_dir  # type: ignore[import-untyped]

from wf.language.plan import Json
from wf.providers.agent_process import AgentProcess, spawn
from wf.providers.codex.options import thread_options, turn_options
from wf.providers.codex.turn import Turn
from wf.providers.protocol import AgentReply, AgentRequest, Emit, Meter, ProviderError, SessionLostError

_METHOD_NOT_FOUND = -32601


async def call(request: AgentRequest, meter: Meter, emit: Emit) -> AgentReply:
    command = (str(bundled_codex_path()), "app-server", "--listen", "stdio://")
    path = os.pathsep.join(str(part) for part in (bundled_path_dir(), request.env.get("PATH")) if part)
    turn = Turn(request, meter, emit)
    async with spawn("Codex", command, request.cwd, {**request.env, "PATH": path}) as process:
        server = _AppServer(process, turn)
        await server.ask("initialize", {"clientInfo": {"name": "wf", "version": "1"}})
        await process.send({"method": "initialized"})
        config = (await server.ask("config/read", {"cwd": request.cwd}))["config"]
        opened = await _open_thread(server, request, thread_options(request, config, emit))
        thread = opened["thread"]["id"]
        await server.ask("turn/start", turn_options(request, thread))
        turn.begin(thread, built_in=opened.get("modelProvider") == "openai")
        while not turn.finished:
            await server.read()
    return turn.reply()


class _AppServer:
    def __init__(self, process: AgentProcess, turn: Turn) -> None:
        self._process, self._turn = process, turn
        self._ids = count(1)

    async def ask(self, method: str, params: Mapping[str, Json]) -> Json:
        asked = next(self._ids)
        await self._process.send({"id": asked, "method": method, "params": params})
        while (response := await self.read()).get("id") != asked:
            pass
        if "error" in response:
            raise ProviderError("misconfigured", f"Codex refused {method}: {response['error'].get('message')}")
        return response["result"]

    async def read(self) -> Mapping[str, Json]:
        """The next message if it is a response. Anything else is dealt with here, and comes back empty."""
        message = await self._process.receive()
        if message is None:
            raise await self._process.death()
        if "method" not in message:
            return message
        if "id" in message:
            refusal = {"code": _METHOD_NOT_FOUND, "message": "This run is unattended: nobody can answer."}
            await self._process.send({"id": message["id"], "error": refusal})
        else:
            self._turn.read(message["method"], message.get("params") or {})
        return {}


async def _open_thread(server: _AppServer, request: AgentRequest, options: dict[str, Json]) -> Json:
    if request.session is None:
        return await server.ask("thread/start", options)
    # A fork fails with the same code for a missing thread as for a bad option, so the thread is looked up first.
    try:
        await server.ask("thread/read", {"threadId": request.session})
    except ProviderError as error:
        if error.failure_class == "transient":
            raise
        raise SessionLostError("Codex no longer has the session") from error
    return await server.ask("thread/fork", options | {"threadId": request.session, "excludeTurns": True})
