"""Requests to the model, each repeated for as long as the supervisor allows, and the account of what they spent."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from itertools import groupby
from typing import Any

import httpx2
from anthropic import APIConnectionError, APIStatusError, AsyncAnthropic, AsyncStream

from wf.providers import events
from wf.providers.anthropic.attachments import lightened, mended
from wf.providers.anthropic.failures import ApiError, connection_failure, never_sent
from wf.providers.anthropic.parameters import CACHED, Parameters, first_model, model_id, summary_parameters
from wf.providers.anthropic.sessions import Message, Session, text_block
from wf.providers.anthropic.stream import Turn
from wf.providers.protocol import AgentRequest, Emit, Meter, ProviderError
from wf.providers.structured import add_meter

# A gateway that gave up waiting has not stopped the model behind it.
_GATEWAY_TIMEOUTS = (504, 524)


class Model:
    def __init__(
        self,
        client: AsyncAnthropic,
        request: AgentRequest,
        parameters: Parameters,
        session: Session,
        meter: Meter,
        emit: Emit,
    ) -> None:
        self._client, self._parameters, self._session = client, parameters, session
        self._supervisor, self._meter, self._emit = request.supervisor, meter, emit
        self._options = parameters.for_model(first_model(request))
        self._fallback = model_id(request.options.get("fallbackModel") or first_model(request))

    async def take_turn(self) -> Turn:
        async def ask(spent: Meter) -> Turn:
            self._take_steering()
            return await self._metered(self._session.messages, self._options, spent, self._emit)

        turn = await self._persist(ask)
        self._meter.turns = (self._meter.turns or 0) + 1
        self._meter.stop_reason = turn.stop_reason
        return turn

    async def summarise(self, instruction: str) -> Turn:
        """Its tokens are counted, but it is not one of the agent's turns and its text is not shown."""

        async def ask(spent: Meter) -> Turn:
            messages = [*self._session.messages, {"role": "user", "content": [text_block(instruction)]}]
            return await self._metered(messages, summary_parameters(self._options), spent, lambda _: self._emit(None))

        return await self._persist(ask)

    def _take_steering(self) -> None:
        if messages := list(self._supervisor.messages()):
            self._session.add("user", [text_block(text) for text in messages if text.strip()])
            self._supervisor.delivered(len(messages))

    async def _persist(self, ask: Callable[[Meter], Awaitable[Turn]]) -> Turn:
        while lighter := lightened(self._session.messages):
            self._change_attachments(lighter, "the request would be too large")
        # The supervisor takes a growing count for progress, so broken streams join the meter only once they stop.
        spent = Meter()
        try:
            while True:
                self._supervisor.check()
                try:
                    return await ask(spent)
                except ProviderError as error:
                    if not (isinstance(error, ApiError) and await self._work_around(error)):
                        await self._supervisor.refused(error)
        finally:
            add_meter(self._meter, spent)

    async def _work_around(self, error: ApiError) -> bool:
        """Whether the request has been changed, so that it is worth sending at once."""
        if error.model_unavailable and (name := self._options["model"]) != self._fallback:
            message = f"{name} is unavailable ({error.evidence}); continuing with {self._fallback}"
            self._emit(events.warning("fallback_model", message))
            self._options = self._parameters.for_model(self._fallback)
            return True
        if messages := await asyncio.to_thread(mended, self._session.messages, error):
            self._change_attachments(messages, error.evidence)
        return bool(messages)

    def _change_attachments(self, messages: list[Message], cause: str) -> None:
        self._session.replace(messages)
        self._emit(events.warning("attachments_reduced", f"images or PDFs were scaled or left out: {cause}"))

    async def _metered(self, messages: list[Message], options: Mapping[str, Any], spent: Meter, emit: Emit) -> Turn:
        meter, turn = self._meter, Turn(emit)
        called_before, unknown_before = meter.called, meter.tokens_unknown
        meter.called = meter.tokens_unknown = True
        try:
            stream = await self._client.messages.create(messages=_for_request(messages), stream=True, **options)
            async with stream:
                await _read(stream.response, turn, emit)
        except APIStatusError as error:
            meter.tokens_unknown = unknown_before or error.status_code in _GATEWAY_TIMEOUTS
            raise ApiError.of(error) from error
        except (APIConnectionError, httpx2.RequestError, OSError) as error:
            if never_sent(error):
                meter.called, meter.tokens_unknown = called_before, unknown_before
            if not turn.complete:
                raise connection_failure(error, self._client.base_url.netloc.decode()) from error
        finally:
            if turn.is_counted:
                meter.tokens_unknown = unknown_before
            add_meter(spent, Meter(tokens=turn.tokens, model=turn.model))
        _require_whole(turn)
        return turn


def _require_whole(turn: Turn) -> None:
    if turn.stop_reason == "server_timeout":
        raise ProviderError("transient", "the server timed out partway through the reply")
    if turn.stop_reason is None:
        raise ProviderError("transient", "the reply ended without a stop reason")
    if turn.stop_reason == "tool_use" and not turn.tool_calls:
        raise ProviderError("transient", "the model stopped to use a tool but named none")


async def _read(response: httpx2.Response, turn: Turn, emit: Emit) -> None:
    kind = response.headers.get("content-type", "text/event-stream")
    if "event-stream" not in kind:
        raise ProviderError("misconfigured", f"the server sent {kind}, not an event stream; check ANTHROPIC_BASE_URL")
    try:
        # Reading on to the end, past `message_stop`, keeps the connection for the next turn.
        async for event in AsyncStream.raw_events(response):
            if event.event and event.event != "ping" and event.data and not turn.complete:
                emit(None)
                turn.take({"type": event.event} | event.json())
            elif turn.is_thinking:
                emit(None)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ProviderError("transient", f"the stream held a malformed event: {error!r}") from error
    if not turn.complete:
        raise ProviderError("transient", "the stream ended before the reply was complete")


def _for_request(messages: list[Message]) -> Any:
    """Roles alternate, as the chat templates of local models insist, and the cache reaches the newest input."""
    merged: list[Message] = [
        {"role": role, "content": [block for message in run for block in message["content"]]}
        for role, run in groupby(messages, key=lambda message: message["role"])
    ]
    if merged[-1]["role"] == "user":
        merged[-1]["content"][-1] = merged[-1]["content"][-1] | CACHED
    return merged
