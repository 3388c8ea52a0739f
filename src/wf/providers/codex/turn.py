"""Reads the notifications of one call's Codex turns: what to record, what was spent, and how each ended."""

from collections.abc import Mapping

from wf.language.plan import Json
from wf.providers import events
from wf.providers.baselines import Totals, difference, read_baseline, save_baseline, total
from wf.providers.protocol import (
    AgentReply,
    AgentRequest,
    Emit,
    FailureClass,
    Meter,
    OutputContractError,
    ProviderError,
)
from wf.providers.statuses import class_of_status, reset_at

_REFUSALS: dict[str, FailureClass] = {
    "unauthorized": "auth",
    "usageLimitExceeded": "quota_exhausted",
    "apiKeySpendLimitExceeded": "quota_exhausted",
    "projectSpendLimitExceeded": "quota_exhausted",
    "organizationSpendLimitExceeded": "quota_exhausted",
    "sessionBudgetExceeded": "budget_exceeded",
    "rateLimitExceeded": "rate_limited",
    "serverOverloaded": "overloaded",
    "flexUnavailable": "overloaded",
    "policyCapacityUnavailable": "overloaded",
    "internalServerError": "transient",
    "modelNotFound": "misconfigured",
    "badRequest": "misconfigured",
}
_TOKEN_AXES = {
    "input": "inputTokens",
    "output": "outputTokens",
    "cacheRead": "cachedInputTokens",
    "cacheWrite": "cacheWriteInputTokens",
}
_TOOL_ITEMS = ("commandExecution", "fileChange", "mcpToolCall", "webSearch", "collabAgentToolCall", "imageView")
_TOOL_INPUTS = ("command", "arguments", "query", "prompt", "path")
_WEBSOCKET_ATTEMPTS = 5
# A retry after HTTP 500 has the code of a broken stream. Only these words show that nothing was spent.
_SERVER_ERROR = "currently experiencing high demand"


class Turn:
    def __init__(self, request: AgentRequest, meter: Meter, emit: Emit) -> None:
        self._request, self._meter, self._emit = request, meter, emit
        self.thread = self.id = ""
        self.finished = False
        self.failure: ProviderError | None = None
        """The failed request that ended the turn."""
        self._text = ""
        self._earlier_parts: list[str] = []
        self._has_final_answer = False
        self._reconnects_left = 0
        self._answering = self._ever_answered = self._lost = False
        self._subagents: set[str] = set()
        self._baselines: dict[str, Totals] = {}
        self._totals: dict[str, Totals] = {}
        self._reset_at: str | None = None

    @property
    def has_spoken(self) -> bool:
        """Whether the conversation holds words that may be the start of an answer."""
        return bool(self._text or self._earlier_parts)

    def open(self, thread: str, built_in: bool) -> None:
        self.thread = thread
        # OpenAI is tried over WebSockets first. Where those are blocked, Codex's retries are its way to HTTPS.
        self._reconnects_left = _WEBSOCKET_ATTEMPTS if built_in else 0
        if (baseline := read_baseline(self._request)) is not None:
            self._baselines[thread] = baseline

    def begin(self, turn_id: str) -> None:
        self.id, self.finished, self.failure = turn_id, False, None
        self.start_over()
        self.requesting()

    def start_over(self) -> None:
        """What the agent has answered so far no longer stands."""
        self._text, self._earlier_parts, self._has_final_answer = "", [], False

    def requesting(self) -> None:
        """Codex counts a request only once its tools have run."""
        self._meter.called = self._meter.tokens_unknown = True

    def between_requests(self) -> None:
        self._lost |= self._answering
        self._answering = False
        self._meter.tokens_unknown = self._lost or bool(self._subagents)

    def read(self, method: str, params: Mapping[str, Json]) -> ProviderError | None:
        """Returns a failed request that Codex means to repeat."""
        if method.startswith("item/"):
            self._emit(None)
        thread = params.get("threadId", "")
        own = thread == self.thread
        match method:
            case "thread/tokenUsage/updated" if self.id:
                self._count(thread, params["tokenUsage"])
            case "item/started":
                self._item_started(params["item"], own)
            case "item/completed":
                self._item_completed(params["item"], own)
            case "mcpServer/startupStatus/updated" if params["status"] != "starting":
                status = "connected" if params["status"] == "ready" else params["status"]
                self._emit(events.mcp_server_status(params["name"], status, params.get("error")))
            case "account/rateLimits/updated":
                self._reset_at = _reset_time(params["rateLimits"])
            case "error" if own and params["willRetry"]:
                return self._retrying(params["error"])
            case "turn/started" if self.id and not own:
                self._subagents.add(thread)
            case "turn/completed" if own:
                self._completed(params["turn"])
            case "turn/completed" if params["turn"]["status"] == "completed":
                self._subagents.discard(thread)
        return None

    def reply(self) -> AgentReply:
        if self.thread in self._totals:
            save_baseline(self._request, self.thread, self._totals[self.thread])
        parts = [part for part in (*self._earlier_parts, self._text) if part]
        return AgentReply("\n\n".join(parts if self._request.schema is None else parts[-1:]), self.thread)

    def _count(self, thread: str, usage: Mapping[str, Json]) -> None:
        self._totals[thread] = _tokens(usage["total"])
        # Without a kept baseline, a thread's first count is taken to add just its last request.
        self._baselines.setdefault(thread, difference(self._totals[thread], _tokens(usage["last"])))
        self._meter.tokens = total(*(difference(now, self._baselines[key]) for key, now in self._totals.items()))
        if thread == self.thread:
            self._answering = False

    def _item_started(self, item: Mapping[str, Json], own: bool) -> None:
        kind = item["type"]
        if own and kind in ("agentMessage", "reasoning", *_TOOL_ITEMS):
            self._answering = self._ever_answered = True
            self._reconnects_left = 0
        if kind in _TOOL_ITEMS:
            if own and not self._has_final_answer:
                self._text = ""  # Words before a tool are commentary, even if none follow.
            name = f"mcp__{item['server']}__{item['tool']}" if kind == "mcpToolCall" else kind
            given = {key: item[key] for key in _TOOL_INPUTS if item.get(key)}
            title = item.get("command") or ", ".join(change["path"] for change in item.get("changes", ()))
            self._emit(events.tool_call(item["id"], name, title or None, given or None))
        elif kind == "contextCompaction":
            self._emit(events.compaction("started"))

    def _item_completed(self, item: Mapping[str, Json], own: bool) -> None:
        kind = item["type"]
        if kind == "agentMessage" and own:
            self._emit(events.message_chunk(item["text"]))
            self._said(item["text"], item.get("phase"))
        elif kind == "reasoning" and own and item.get("summary"):
            self._emit(events.thought_chunk("\n".join(item["summary"])))
        elif kind in _TOOL_ITEMS:
            status = "completed" if item.get("status", "completed") == "completed" else "failed"
            self._emit(events.tool_call_update(item["id"], status, _tool_output(item), item.get("exitCode")))
        elif kind == "contextCompaction":
            self._emit(events.compaction("completed"))

    def _said(self, text: str, phase: str | None) -> None:
        """Not every model gives a phase. Without one, the last message is the answer."""
        if phase == "partial_answer":
            self._earlier_parts.append(text)
        elif phase == "final_answer":
            self._text, self._has_final_answer = text, True
        elif phase is None and not self._has_final_answer:
            self._text = text

    def _retrying(self, error: Mapping[str, Json]) -> ProviderError | None:
        if self._reconnects_left and _status(error) is None:
            self._reconnects_left -= 1
            return None
        return self._failed_request(error, "transient")

    def _completed(self, turn: Mapping[str, Json]) -> None:
        self.finished = True
        if turn["status"] == "completed":
            self.between_requests()
        elif self.failure is None:
            error = turn.get("error") or {"message": f"the turn was {turn['status']}"}
            self.failure = self._failed_request(error, "unknown")

    def _failed_request(self, error: Mapping[str, Json], otherwise: FailureClass) -> ProviderError:
        info, status = error.get("codexErrorInfo"), _status(error)
        evidence = error.get("additionalDetails") or error["message"]
        refusal = class_of_status(status) if status else _REFUSALS.get(str(info))
        self._lost |= refusal is None and _SERVER_ERROR not in evidence
        self.between_requests()
        if refusal and not self._ever_answered and self.thread in self._totals:
            # News of a rate limit repeats the last count, which is then an earlier call's.
            self._baselines[self.thread], self._meter.tokens = self._totals[self.thread], None
        if info == "contextWindowExceeded":
            raise OutputContractError(evidence)
        # The variants that carry data are all faults of the connection.
        failure_class = refusal or ("transient" if isinstance(info, dict) else otherwise)
        resets = self._reset_at if info == "usageLimitExceeded" else None
        return ProviderError(failure_class, evidence, reset_at=resets)


def _status(error: Mapping[str, Json]) -> int | None:
    info = error.get("codexErrorInfo")
    return next((detail.get("httpStatusCode") for detail in info.values()), None) if isinstance(info, dict) else None


def _tokens(usage: Mapping[str, Json]) -> Totals:
    return {axis: usage[key] for axis, key in _TOKEN_AXES.items() if usage.get(key) is not None}


def _tool_output(item: Mapping[str, Json]) -> str | None:
    parts = (item.get("result") or {}).get("content", ())
    said = (item.get("error") or {}).get("message") or "\n".join(part.get("text", "") for part in parts)
    return item.get("aggregatedOutput") or said or None


def _reset_time(limits: Mapping[str, Json]) -> str | None:
    windows = filter(None, (limits.get("primary"), limits.get("secondary")))
    resets = [window["resetsAt"] for window in windows if window["usedPercent"] >= 100 and window.get("resetsAt")]
    return reset_at(max(resets, default=None))
