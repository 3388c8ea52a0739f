"""The client's side of one ACP prompt: what to record, what was spent, and how it ended."""

from collections.abc import Callable
from typing import Any

import acp
from acp import schema
from acp.connection import StreamEvent
from pydantic import ValidationError

from wf.providers import events
from wf.providers.baselines import Totals, difference, read_baseline, save_baseline, total
from wf.providers.protocol import AgentRequest, Emit, FailureClass, Meter, OutputContractError, ProviderError
from wf.providers.statuses import class_of_status

_ERROR_CODES: dict[int, FailureClass] = {-32000: "auth", -32003: "quota_exhausted", -32004: "overloaded"}
_WORTH_A_CHECK = ("tool_call", "tool_call_update", "token_usage", "usage_update")
RECORD_ERRORS = (OSError, LookupError, TypeError, AttributeError)
"""From reading an agent's own records, which a new version may change."""
CUT_OFF = {
    "max_tokens": "the reply was cut off at the token limit",
    "max_turn_requests": "the agent ran out of turns",
    "refusal": "the model refused the request",
}


class Turn:
    """The ACP library calls `session_update`, `request_permission` and `observe`."""

    def __init__(self, request: AgentRequest, meter: Meter, emit: Emit) -> None:
        self._request, self._emit = request, emit
        self.meter = meter
        self.session = ""
        self.failure: Exception | None = None
        self.stopped_by: Exception | None = None
        """What the supervisor raised."""
        self.on_tool_call: Callable[[], None] = lambda: None
        self.between_requests: Callable[[], None] = lambda: None
        self.answered = False
        """Whether the agent responded to the prompt, with a result or an error."""
        self.usage_updates = 0
        self.spoke_since_usage = False
        self.reported_tokens: Totals = {}
        """Those that came over the protocol."""
        self._baseline = read_baseline(request)
        self._heard = self._missed_tokens = False
        self._tools_at_work: set[str] = set()
        self._tools_have_ended = False
        """Every tool call has, and the model has said nothing since."""
        self._last_update: object = None
        self._usage_in_reply: object = None
        self._chunks: list[str] = []
        self._message_id: str | None = None
        self._banner: str | None = None
        self._unannounced: dict[str, events.Event] = {}

    @property
    def text(self) -> str:
        """The agent's last message."""
        return "".join(self._chunks)

    @text.setter
    def text(self, text: str) -> None:
        self._chunks = [text]

    def begin(self, session: str, banner: str | None) -> None:
        """Updates before this replay the session's history."""
        self.session, self._banner = session, banner
        self.meter.called = self.meter.tokens_unknown = True

    def end(self, response: schema.PromptResponse) -> None:
        self.answered = True
        self.meter.stop_reason = response.stop_reason
        # An agent that reports both ways reports the same tokens.
        if self._usage_in_reply is not None and not self.reported_tokens:
            self._count(self._usage_in_reply)
        if response.stop_reason == "cancelled":
            self.failure = ProviderError("transient", f"{self._request.provider} cancelled its own turn")
            return
        self.meter.tokens_unknown = self._missed_tokens
        if response.stop_reason in CUT_OFF:
            self.failure = OutputContractError(CUT_OFF[response.stop_reason])

    def fail(self, error: acp.RequestError) -> None:
        self.answered = True
        self.failure = failure = failure_of(self._request.provider, error, "unknown")
        all_counted = not self._heard or (self._tools_have_ended and self.reported_tokens and not self._missed_tokens)
        self.meter.tokens_unknown = not all_counted or failure.failure_class in ("transient", "unknown")

    def observe(self, event: StreamEvent) -> None:
        """Many agents put usage in the prompt's reply. The protocol has no such field, so the library drops it."""
        match event.message:
            case {"result": {"stopReason": _, "usage": usage}}:
                self._usage_in_reply = usage

    def flush(self) -> None:
        for call_id in list(self._unannounced):
            self._announce(call_id)

    async def request_permission(
        self, options: list[schema.PermissionOption], **_: Any
    ) -> schema.RequestPermissionResponse:
        self._emit(None)
        # Never `allow_always`: an agent may write that into the user's own settings.
        once = next((option for option in options if option.kind == "allow_once"), None)
        outcome = {"outcome": "cancelled"}
        if once and not self.stopped_by:
            outcome = {"outcome": "selected", "optionId": once.option_id}
        return schema.RequestPermissionResponse.model_validate({"outcome": outcome})

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        if update != self._last_update:  # To say the same again is only a keep-alive.
            self._emit(None)
        self._last_update = update
        if session_id != self.session:
            return
        if update.session_update in ("agent_message_chunk", "agent_thought_chunk", "tool_call"):
            self._tools_have_ended = False
        self._take(update)
        if self._tools_have_ended and update.session_update in _WORTH_A_CHECK:
            self.between_requests()

    def _take(self, update: Any) -> None:
        match update.session_update:
            case "user_message_chunk":
                self._chunks = []
            case "agent_message_chunk" if update.content.type == "text" and update.content.text != self._banner:
                if update.message_id not in (None, self._message_id):
                    self._chunks, self._message_id = [], update.message_id
                self._heard = self.spoke_since_usage = True
                self._chunks.append(update.content.text)
                self._emit(events.message_chunk(update.content.text))
            case "agent_thought_chunk" if (update.field_meta or {}).get("retry"):
                # Gemini CLI asks again after a broken stream, and leaves the broken one out of its count.
                self._chunks, self._missed_tokens = [], True
            case "agent_thought_chunk" if update.content.type == "text":
                self._heard = True
                self._emit(events.thought_chunk(update.content.text))
            case "tool_call":
                self._heard = True
                self._chunks = []
                self._tools_at_work.add(update.tool_call_id)
                self.on_tool_call()
                name = update.name or update.kind or "tool"
                self._unannounced[update.tool_call_id] = events.tool_call(update.tool_call_id, name)
                self._tool_changed(update)
            case "tool_call_update":
                self._tool_changed(update)
            case "token_usage":
                self._heard = True
                self._count(update.usage)
                self.meter.model = update.model or self.meter.model
            case "usage_update":
                self.usage_updates += 1
                self.spoke_since_usage = False
                if update.cost is not None and update.cost.currency == "USD":
                    self._priced({"cost": update.cost.amount})

    def _tool_changed(self, update: schema.ToolCall | schema.ToolCallUpdate) -> None:
        # Some agents announce a call before they know its input, so it is recorded at its first change.
        if (call := self._unannounced.get(update.tool_call_id)) is not None:
            call |= {key: value for key, value in (("title", update.title), ("rawInput", update.raw_input)) if value}
            if isinstance(update, schema.ToolCallUpdate) or update.status not in (None, "pending"):
                self._announce(update.tool_call_id)
        if update.status in ("completed", "failed"):
            texts = [getattr(getattr(part, "content", None), "text", "") for part in update.content or ()]
            output = "\n".join(filter(None, texts)) or None
            self._emit(events.tool_call_update(update.tool_call_id, update.status, output))
            self._tools_at_work.discard(update.tool_call_id)
            self._tools_have_ended = not self._tools_at_work

    def _announce(self, call_id: str) -> None:
        self._emit(self._unannounced.pop(call_id))

    def _count(self, usage: object) -> None:
        try:
            tokens = _tokens(schema.Usage.model_validate(usage))
        except ValidationError:
            tokens = None
        if tokens is None:
            self._missed_tokens = True
        else:
            self.meter.tokens = self.reported_tokens = total(self.reported_tokens, tokens)

    def _priced(self, totals: Totals) -> None:
        save_baseline(self._request, self.session, totals)
        if self._baseline is not None:
            added = difference(totals, self._baseline)["cost"]
            # A total that fell is one that the agent began again with this process.
            self.meter.cost_usd = added if added >= 0 else totals["cost"]


def failure_of(name: str, error: acp.RequestError, otherwise: FailureClass) -> ProviderError:
    """Besides the protocol's own codes, some agents pass the model's HTTP status on as the code."""
    evidence = f"{name}: {error}" + (f" {error.data}" if error.data else "")
    code = error.code if isinstance(error.code, int) else 0
    return ProviderError(class_of_status(code) if 400 <= code < 600 else _ERROR_CODES.get(code, otherwise), evidence)


def _tokens(usage: schema.Usage) -> Totals | None:
    """None if the agent gave only a total, which does not say what was input and what output."""
    cache = {"cacheRead": usage.cached_read_tokens, "cacheWrite": usage.cached_write_tokens}
    reported = {axis: count for axis, count in cache.items() if count is not None}
    tokens: Totals
    match usage.input_tokens, usage.output_tokens:
        case int(read), int(written):
            tokens = {"input": read, "output": written}
        case int(read), None if read <= usage.total_tokens:
            tokens = {"input": read, "output": usage.total_tokens - read}
        case None, int(written) if written <= usage.total_tokens:
            tokens = {"input": usage.total_tokens - written, "output": written}
        case _:
            return None
    # Agents differ on whether input includes the cache, and output the thoughts. The total tells.
    for axis, apart in (("input", sum(reported.values())), ("output", usage.thought_tokens or 0)):
        if usage.total_tokens >= tokens["input"] + tokens["output"] + apart:
            tokens[axis] += apart
    return tokens | reported
