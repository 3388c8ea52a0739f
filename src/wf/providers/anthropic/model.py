"""Requests to the model, and the account of what each one spent."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any

import httpx2
from anthropic import APIConnectionError, APIStatusError, AsyncAnthropic, AsyncStream

from wf.providers import events
from wf.providers.anthropic.failures import ApiError, connection_failure, never_sent
from wf.providers.anthropic.parameters import CACHED, first_model, model_id, parameters, summary_parameters
from wf.providers.anthropic.sessions import Message
from wf.providers.anthropic.stream import Turn
from wf.providers.protocol import AgentRequest, Emit, Meter, ProviderError
from wf.providers.structured import add_meter

# A gateway that gave up waiting has not stopped the model behind it.
_GATEWAY_TIMEOUTS = (504, 524)


class Model:
    def __init__(
        self, client: AsyncAnthropic, request: AgentRequest, tools: list[dict[str, Any]], meter: Meter, emit: Emit
    ) -> None:
        self._client = client
        self._meter = meter
        self._emit = emit
        self._parameters = parameters(request, tools)
        self._name = first_model(request)
        self._fallback = model_id(request.options.get("fallbackModel") or self._name)

    async def take_turn(self, messages: list[Message]) -> Turn:
        turn = await self._ask(messages, self._parameters, self._emit)
        self._meter.turns = (self._meter.turns or 0) + 1
        self._meter.stop_reason = turn.stop_reason
        return turn

    async def summarise(self, messages: list[Message]) -> Turn:
        """Its tokens are counted, but it is not one of the agent's turns and its text is not shown."""
        return await self._ask(messages, summary_parameters(self._parameters), lambda _: self._emit(None))

    async def _ask(self, messages: list[Message], options: Mapping[str, Any], emit: Emit) -> Turn:
        try:
            return await self._metered(messages, options, emit)
        except ApiError as error:
            if not error.model_unavailable or self._name == self._fallback:
                raise
            message = f"{self._name} is unavailable ({error.evidence}); continuing with {self._fallback}"
            self._emit(events.warning("fallback_model", message))
            self._name = self._fallback
        return await self._metered(messages, options, emit)

    async def _metered(self, messages: list[Message], options: Mapping[str, Any], emit: Emit) -> Turn:
        meter, turn = self._meter, Turn(emit)
        called_before, unknown_before = meter.called, meter.tokens_unknown
        meter.called = meter.tokens_unknown = True
        try:
            stream = await self._client.messages.create(
                model=self._name, messages=_for_request(messages), stream=True, **options
            )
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
            add_meter(meter, Meter(tokens=turn.tokens, model=turn.model))
            turn.show_rest()
        return turn


async def _read(response: httpx2.Response, turn: Turn, emit: Emit) -> None:
    kind = response.headers.get("content-type", "text/event-stream")
    if "event-stream" not in kind:
        raise ProviderError("misconfigured", f"the server sent {kind}, not an event stream; check ANTHROPIC_BASE_URL")
    try:
        # Reading on to the end, past `message_stop`, keeps the connection for the next turn.
        async for event in AsyncStream.raw_events(response):
            emit(None)
            if event.event and event.event != "ping" and event.data and not turn.complete:
                turn.take({"type": event.event} | event.json())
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
