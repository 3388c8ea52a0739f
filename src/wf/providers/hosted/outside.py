"""wf's side of a hosted provider. Each message from inside carries the meter, and is data that is never trusted."""

import asyncio
import json
import sys
from dataclasses import fields
from typing import Any

from wf.providers.agent_process import AgentProcess, spawn
from wf.providers.protocol import (
    AgentReply,
    AgentRequest,
    Emit,
    Meter,
    OutputContractError,
    ProviderError,
    SessionLostError,
)

# Without -P, a file in the checkout could stand in for a module.
_COMMAND = (sys.executable, "-P", "-m", "wf.providers.hosted.inside")
_METHODS = ("session_began", "check", "refused", "messages", "wait_for_messages", "delivered")


async def call(request: AgentRequest, meter: Meter, emit: Emit) -> AgentReply:
    given = {name: value for name, value in request._asdict().items() if name not in ("supervisor", "sandbox")}
    async with spawn(request.provider, _COMMAND, request.cwd, request.env, request.sandbox) as process:
        await process.send(json.loads(json.dumps(given, default=dict)))
        line = _Line(process, request)
        try:
            while (message := await process.receive()) is not None:
                vars(meter).update({field.name: message["meter"][field.name] for field in fields(Meter)})
                if "event" in message:
                    emit(message["event"])
                elif message.get("method") in _METHODS:
                    line.answer(message)
                elif "reply" in message:
                    return AgentReply(*message["reply"])
                elif "error" in message:
                    raise line.error(*message["error"])
            raise await process.death()
        finally:
            line.close()


class _Line:
    """Answers what the provider asks of its supervisor."""

    def __init__(self, process: AgentProcess, request: AgentRequest) -> None:
        self._process, self._request = process, request
        self._tasks: list[asyncio.Task[None]] = []
        self._raised: dict[int, Exception] = {}

    def answer(self, question: dict[str, Any]) -> None:
        self._tasks = [task for task in self._tasks if not task.done()]
        self._tasks.append(asyncio.create_task(self._answer(question["id"], question["method"], question["arguments"])))

    def error(self, kind: str, *details: Any) -> Exception:
        if kind == "supervisor":
            return self._raised[details[0]]
        if kind == "bug":
            return ProviderError("misconfigured", f"{self._request.provider} raised {details[0]}")
        classes = {each.__name__: each for each in (ProviderError, OutputContractError, SessionLostError)}
        return classes[kind](*details)

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _answer(self, number: int, method: str, arguments: list[Any]) -> None:
        if method == "refused":
            arguments = [ProviderError(*arguments[0]), arguments[1]]
        try:
            result = getattr(self._request.supervisor, method)(*arguments)
            await self._process.send({"id": number, "result": await result if asyncio.iscoroutine(result) else result})
        except Exception as error:
            self._raised[number] = error
            await self._process.send({"id": number, "gives_up": method == "refused" and error is arguments[0]})
