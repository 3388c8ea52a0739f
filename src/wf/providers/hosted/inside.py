"""The confined process of a hosted provider: it makes one call, and passes on what the provider tells and asks wf."""

import asyncio
import json
import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from itertools import count
from typing import Any

from wf.providers import catalog
from wf.providers.protocol import AgentRequest, Meter, OutputContractError, ProviderError, SessionLostError, Supervisor


class _SupervisorError(Exception):
    """Stands for what the supervisor raised, which stays outside under this number."""


class _Meter(Meter):
    """wf hears of each change, since the process may be killed at any moment."""

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if line := vars(self).get("line"):
            line.send({})


class _Line(Supervisor):
    def __init__(self) -> None:
        # The standard streams are left to the provider and what it starts.
        self._input, self._output = open(os.dup(0), "rb"), open(os.dup(1), "w")  # noqa: SIM115
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.given = json.loads(self._input.readline())
        self.meter = _Meter()
        vars(self.meter)["line"] = self
        self._numbers, self._lock = count(), threading.Lock()
        self._waiting: dict[int, Future[Any]] = {}
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, message: dict[str, Any]) -> None:
        meter = {name: value for name, value in vars(self.meter).items() if name != "line"}
        with self._lock:
            print(json.dumps({**message, "meter": meter}, default=dict), file=self._output, flush=True)

    def session_began(self, session: str) -> None:
        self._ask("session_began", session).result()

    def check(self) -> None:
        self._ask("check").result()

    async def refused(self, error: ProviderError, own_delay_ms: float | None = None) -> None:
        try:
            await asyncio.wrap_future(self._ask("refused", _details(error), own_delay_ms))
        except _SupervisorError as raised:
            if not raised.args[1]:
                raise
            vars(error)["number"] = raised.args[0]
            raise error from None

    def messages(self) -> Sequence[str]:
        return list(self._ask("messages").result())

    async def wait_for_messages(self) -> Sequence[str]:
        return list(await asyncio.wrap_future(self._ask("wait_for_messages")))

    def delivered(self, count: int) -> None:
        self._ask("delivered", count).result()

    def _ask(self, method: str, *arguments: object) -> "Future[Any]":
        answer = self._waiting[number := next(self._numbers)] = Future[Any]()
        answer.set_running_or_notify_cancel()  # So that an answer can still be set after its waiter was cancelled.
        self.send({"id": number, "method": method, "arguments": arguments})
        return answer

    def _listen(self) -> None:
        for answer in map(json.loads, self._input):
            waiting = self._waiting.pop(answer["id"])
            if "result" in answer:
                waiting.set_result(answer["result"])
            else:
                waiting.set_exception(_SupervisorError(answer["id"], answer["gives_up"]))


def _details(error: ProviderError) -> list[Any]:
    return [error.failure_class, error.evidence, error.retry_after_ms, error.reset_at]


def _described(error: Exception) -> list[Any]:
    if isinstance(error, _SupervisorError):
        return ["supervisor", error.args[0]]
    if isinstance(error, ProviderError):
        return ["supervisor", vars(error)["number"]] if "number" in vars(error) else ["ProviderError", *_details(error)]
    known = next((kind for kind in (OutputContractError, SessionLostError) if isinstance(error, kind)), None)
    return [known.__name__, str(error)] if known else ["bug", f"{type(error).__name__}: {error}"]


async def _call(line: _Line) -> None:
    request = AgentRequest(**line.given, supervisor=line)
    allowed = None if request.allowed_tools is None else tuple(request.allowed_tools)
    request = request._replace(allowed_tools=allowed, denied_tools=tuple(request.denied_tools))
    try:
        provider = catalog.load(request.provider, request.settings)
        reply = await provider.call(request, line.meter, lambda event: line.send({"event": event}))
        line.send({"reply": [reply.text, reply.session]})
    except Exception as error:
        line.send({"error": _described(error)})


if __name__ == "__main__":
    asyncio.run(_call(_Line()))
