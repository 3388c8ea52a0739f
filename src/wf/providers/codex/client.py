"""Runs one call on a Codex app server: a turn, and a further one whenever a failed request has ended the last.

The SDK's own client is not used: it blocks a thread for every wait, so it cannot be cancelled, and it drops the
notifications of sub-agents, which carry their tokens.
"""

import asyncio
import os
import uuid
from collections.abc import Mapping
from itertools import count

from codex_cli_bin import bundled_codex_path, bundled_path_dir  # type: ignore[import-untyped]

from wf.language.plan import Json
from wf.providers import events
from wf.providers.agent_process import AgentProcess, scratch_folder, spawn
from wf.providers.codex.gate import Gate, open_gate
from wf.providers.codex.options import text_input, thread_options, turn_options
from wf.providers.codex.turn import Turn
from wf.providers.protocol import AgentReply, AgentRequest, Emit, Meter, ProviderError, SessionLostError
from wf.providers.statuses import GO_ON

_METHOD_NOT_FOUND = -32601
_NO_GATE = "Codex's hooks are switched off, so a pause or a budget cannot stop it in mid-turn"


async def call(request: AgentRequest, meter: Meter, emit: Emit) -> AgentReply:
    path = os.pathsep.join(str(part) for part in (bundled_path_dir(), request.env.get("PATH")) if part)
    turn = Turn(request, meter, emit)
    request.supervisor.check()
    with scratch_folder(request) as scratch, open_gate(scratch) as gate:
        command = (str(bundled_codex_path()), *gate.arguments(), "app-server", "--listen", "stdio://")
        async with spawn("Codex", command, request.cwd, {**request.env, "PATH": path}, request.sandbox) as process:
            server = _AppServer(process, request, turn, gate)
            await server.ask("initialize", {"clientInfo": {"name": "wf", "version": "1"}})
            await process.send({"method": "initialized"})
            config = (await server.ask("config/read", {"cwd": request.cwd}))["config"]
            options = thread_options(request, config)
            options["config"]["hooks.state"] = gate.trust(await server.ask("hooks/list", {"cwds": [request.cwd]}))
            if not options["config"]["hooks.state"]:
                emit(events.warning("hooks_disabled", _NO_GATE))
            opened = await _open_thread(server, request, options)
            turn.open(opened["thread"]["id"], built_in=opened.get("modelProvider") == "openai")
            await server.converse()
    return turn.reply()


class _AppServer:
    def __init__(self, process: AgentProcess, request: AgentRequest, turn: Turn, gate: Gate) -> None:
        self._process, self._request, self._turn, self._gate = process, request, turn, gate
        self._supervisor = request.supervisor
        self._ids = count(1)
        self._began = False
        self._steered: tuple[str, int] | None = None
        """The id of the input that carries a person's messages, and their number, until the conversation has it."""

    async def ask(self, method: str, params: Mapping[str, Json]) -> Json:
        asked = await self._send(method, params)
        while (response := await self._handle(await self._process.receive())).get("id") != asked:
            pass
        if "error" in response:
            raise ProviderError("misconfigured", f"Codex refused {method}: {response['error'].get('message')}")
        return response["result"]

    async def converse(self) -> None:
        # A fork ignores new developer instructions, so the node's context travels with its prompt.
        await self._take_turn(self._request.system_context, self._request.prompt)
        while self._turn.failure is not None:
            await self._supervisor.refused(self._turn.failure)
            self._supervisor.check()
            # A turn with no input makes the same request again.
            await self._take_turn(GO_ON if self._turn.has_spoken else None)

    async def _take_turn(self, *texts: str | None) -> None:
        self._steered = None
        started = await self.ask("turn/start", turn_options(self._request, self._turn.thread, texts))
        self._turn.begin(started["turn"]["id"])
        while not self._turn.finished:
            await self._handle(await self._receive_and_steer())

    async def _receive_and_steer(self) -> Mapping[str, Json] | None:
        """Codex's next message. A person's messages are passed on while it is awaited."""
        if self._steered or not self._began:
            return await self._process.receive()
        received = asyncio.ensure_future(self._process.receive())
        told = asyncio.ensure_future(self._supervisor.wait_for_messages())
        try:
            await asyncio.wait((received, told), return_when=asyncio.FIRST_COMPLETED)
            if told.done():
                self._steered = str(uuid.uuid4()), len(told.result())
                steer = {"expectedTurnId": self._turn.id, "clientUserMessageId": self._steered[0]}
                # Codex refuses what comes too late. Never shown in the conversation, that stays with the supervisor.
                await self._send(
                    "turn/steer", steer | {"threadId": self._turn.thread, "input": text_input(told.result())}
                )
            return await received
        finally:
            received.cancel()
            told.cancel()

    async def _send(self, method: str, params: Mapping[str, Json]) -> int:
        asked = next(self._ids)
        await self._process.send({"id": asked, "method": method, "params": params})
        return asked

    async def _handle(self, message: Mapping[str, Json] | None) -> Mapping[str, Json]:
        """The message if it is a response. Anything else is dealt with here, and comes back empty."""
        if message is None:
            raise await self._process.death()
        if "method" not in message:
            return message
        if "id" in message:
            refusal = {"code": _METHOD_NOT_FOUND, "message": "This run is unattended: nobody can answer."}
            await self._process.send({"id": message["id"], "error": refusal})
        else:
            await self._notified(message["method"], message.get("params") or {})
        return {}

    async def _notified(self, method: str, params: Mapping[str, Json]) -> None:
        own = params.get("threadId") == self._turn.thread
        if self._gate.is_reached(method, params):
            self._at_gate(own)
        elif own and method == "item/completed" and params["item"]["type"] == "userMessage":
            self._heard(params["item"].get("clientId"))
        elif refusal := self._turn.read(method, params):
            await self._repeat(refusal)

    def _at_gate(self, own: bool) -> None:
        if not own:
            self._gate.let_through()  # A sub-agent is a tool at work.
        elif self._turn.failure is None:
            self._turn.between_requests()
            self._supervisor.check()
            self._turn.requesting()
            self._gate.let_through()

    def _heard(self, input_id: str | None) -> None:
        if not self._began:
            self._began = True
            self._supervisor.session_began(self._turn.thread)
        elif self._steered and input_id == self._steered[0]:
            self._turn.start_over()
            self._supervisor.delivered(self._steered[1])
            self._steered = None

    async def _repeat(self, refusal: ProviderError) -> None:
        """Codex is about to repeat a failed request, and will wait at the gate for as long as this takes."""
        if self._turn.has_spoken:
            # The words stay in its conversation, and the model would add only the rest. A new turn asks for all.
            self._turn.failure = refusal
            await self._send("turn/interrupt", {"threadId": self._turn.thread, "turnId": self._turn.id})
        else:
            await self._supervisor.refused(refusal)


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
