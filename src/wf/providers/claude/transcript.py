"""Reads Claude Code's messages: what to record, and how the call ended."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import claude_agent_sdk as sdk

from wf.providers import events
from wf.providers.claude.options import installed_plugins
from wf.providers.claude.spend import Spend
from wf.providers.protocol import (
    AgentReply,
    AgentRequest,
    Emit,
    FailureClass,
    Meter,
    OutputContractError,
    ProviderError,
)
from wf.providers.statuses import class_of_status, end_of_spend_limit, is_spend_limit, reset_at
from wf.providers.structured import SchemaMissError

_ERROR_CLASSES: dict[str | None, FailureClass] = {
    "authentication_failed": "auth",
    "billing_error": "quota_exhausted",
    "rate_limit": "rate_limited",
    "invalid_request": "misconfigured",
    "server_error": "transient",
}
_NEVER_SENT = ("authentication_failed", "billing_error", "invalid_request")
_CUT_OFF = ("max_tokens", "model_context_window_exceeded")
_UNFINISHED = (*_CUT_OFF, "refusal", "pause_turn")
_ANSWERED = (None, "completed", "stop_hook_prevented")
_AGENT_TASKS = ("local_agent", "local_workflow")
_OVERLOADS_BEFORE_FALLBACK = 3
# Without a `retry-after`, Claude Code's first wait is about half a second.
_SHORTEST_RETRY_AFTER_MS = 1000


class Refusal(NamedTuple):
    """A model request that failed. With no delay, Claude Code has ended its turn and will not repeat it."""

    error: ProviderError
    delay_ms: float | None = None


class Transcript:
    """`failure` is the first thing that went wrong for good. Once it is set, Claude Code should be stopped."""

    def __init__(self, request: AgentRequest, meter: Meter, emit: Emit) -> None:
        self._request, self._emit = request, emit
        self.spend = Spend(meter)
        self.failure: Exception | None = None
        self.result: sdk.ResultMessage | None = None
        self.subagents: set[str] = set()
        self.finished_tools: set[str] = set()
        self._began = self._compacting = False
        self._structured: Any = None
        self._said: list[str] = []
        """The text of the answer so far. The result holds only its last block."""
        self._continuing = False
        self._api_error: str | None = None
        self._quota: sdk.RateLimitInfo | None = None

    def read(self, message: sdk.Message) -> Refusal | None:
        match message:
            case sdk.StreamEvent(event={"type": "ping"}):
                pass
            case sdk.StreamEvent():
                self._emit(None)
                if message.parent_tool_use_id is None:
                    self.spend.stream(message.event)
                    self._follow(message.event)
            case sdk.AssistantMessage(error=str(error), parent_tool_use_id=None):
                self._api_error = error
                if self.spend.cut_short() and error == "unknown":
                    self._api_error = "server_error"
            case sdk.AssistantMessage(content=blocks) | sdk.UserMessage(content=list(blocks)):
                speaking = isinstance(message, sdk.AssistantMessage) and message.parent_tool_use_id is None
                for block in blocks:
                    self._emit(_block_event(block, speaking))
                    if speaking and isinstance(block, sdk.TextBlock):
                        self._said.append(block.text)
                    elif isinstance(block, sdk.ToolResultBlock):
                        self.finished_tools.add(block.tool_use_id)
            case sdk.RateLimitEvent(rate_limit_info=info):
                spent = info.status == "rejected" and info.overage_status in (None, "rejected")
                self._quota = info if spent else None
            case sdk.SystemMessage(subtype="api_retry"):
                return self._retrying(message.data)
            case sdk.SystemMessage():
                self._system(message.subtype, message.data)
            case sdk.ResultMessage():
                return self._result(message)
        return None

    def fail(self, failure: Exception) -> None:
        self.failure = self.failure or failure

    def start_over(self) -> None:
        """What the agent has answered so far no longer stands."""
        self._said.clear()
        self._structured = self._api_error = self.result = None

    def reply(self) -> AgentReply:
        if self.failure is not None:
            raise self.failure
        if self.result is None:
            raise ProviderError("transient", "Claude Code ended without a result")
        if self._structured is not None:
            return AgentReply(json.dumps(self._structured, ensure_ascii=False), self.result.session_id)
        return AgentReply("".join(self._said) or self.result.result or "", self.result.session_id)

    def _follow(self, event: Mapping[str, Any]) -> None:
        """When a message is cut off at a limit, Claude Code has the model carry on in another."""
        if event["type"] == "message_delta":
            self._continuing = event["delta"].get("stop_reason") in _CUT_OFF
        elif event["type"] == "message_start" and not self._continuing:
            self._said.clear()

    def _system(self, subtype: str, data: Mapping[str, Any]) -> None:
        match subtype:
            case "init" if not self._began:
                self._began = True
                self._request.supervisor.session_began(data["session_id"])
                self._started(data)
            case "status" if data.get("status") == "requesting":
                self.spend.requesting()
            case "status" if data.get("status") == "compacting" and not self._compacting:
                # The status is repeated as a keep-alive.
                self._compacting = True
                self.spend.delegated()
                self._emit(events.compaction("started"))
            case "compact_boundary":
                self._compacting = False
                self._emit(events.compaction("completed", data.get("compact_metadata", {}).get("pre_tokens")))
            case "task_progress":
                self._emit(None)
            case "task_started" if data.get("task_type") in _AGENT_TASKS:
                self.subagents.add(data["task_id"])
                self.spend.delegated()
            case "task_notification":
                self.subagents.discard(data["task_id"])
            case "task_updated" if data.get("patch", {}).get("status") in sdk.TERMINAL_TASK_STATUSES:
                self.subagents.discard(data["task_id"])

    def _started(self, data: Mapping[str, Any]) -> None:
        for server in data.get("mcp_servers", ()):
            self._emit(events.mcp_server_status(server["name"], server["status"]))
            if server["name"] in self._request.mcp_servers and server["status"] in ("failed", "needs-auth"):
                self.fail(ProviderError("misconfigured", f"MCP server '{server['name']}' did not start"))
        for skill in self._request.options.get("skills", ()):
            if not any(skill in (found, found.rpartition(":")[2]) for found in data.get("skills", ())):
                self._emit(events.warning("skill_not_found", f"Claude Code lists no skill '{skill}'"))
        for name in self._request.options.get("agents", ()):
            if name not in data.get("agents", (name,)):
                self.fail(ProviderError("misconfigured", f"Claude Code did not accept the sub-agent '{name}'"))
        loaded = {plugin.get(key) for plugin in data.get("plugins", ()) for key in ("name", "source")}
        for plugin in installed_plugins(self._request):
            if plugin not in loaded:
                self.fail(ProviderError("misconfigured", f"plugin '{plugin}' is neither a folder nor installed"))

    def _retrying(self, data: Mapping[str, Any]) -> Refusal | None:
        status, error, delay_ms = data.get("error_status"), data.get("error"), data.get("retry_delay_ms", 0)
        self.spend.request_ended(refused=status is not None)
        turning_to_fallback = status == 529 and data["attempt"] <= _OVERLOADS_BEFORE_FALLBACK
        renewing_login = status == 401 and data["attempt"] == 1 and not self._request.env.get("ANTHROPIC_API_KEY")
        if (turning_to_fallback and self._request.options.get("fallbackModel")) or renewing_login:
            self.spend.requesting(delay_ms)
            return None
        evidence = f"Claude Code got HTTP {status} ({error})" if status else "Claude Code lost its connection"
        failure = self._api_failure(status, error if status else "server_error", evidence)
        if data["attempt"] == 1 and delay_ms >= _SHORTEST_RETRY_AFTER_MS:
            failure.retry_after_ms = int(delay_ms)
        return Refusal(failure, delay_ms)

    def _result(self, result: sdk.ResultMessage) -> Refusal | None:
        self.result = result
        if result.structured_output is not None:
            self._structured = result.structured_output
        if result.is_error:
            self.spend.request_ended(refused=result.api_error_status is not None or self._api_error in _NEVER_SENT)
        self.spend.settle(result, still_delegated=bool(self.subagents))
        if result.is_error or result.stop_reason in _UNFINISHED:
            failure = self._result_failure(result)
            if isinstance(failure, ProviderError) and result.terminal_reason == "api_error":
                return Refusal(failure)
            self.fail(failure)
        elif result.terminal_reason not in _ANSWERED and self._structured is None:
            # A turn that a hook stops or defers ends as a success, though its last words only announce a tool.
            self.fail(OutputContractError(f"Claude Code stopped before it answered: {result.terminal_reason}"))
        return None

    def _result_failure(self, result: sdk.ResultMessage) -> Exception:
        evidence = "; ".join(result.errors or ()) or result.result or result.subtype
        if result.subtype == "error_max_budget_usd":
            return ProviderError("budget_exceeded", evidence)
        if result.subtype == "error_max_structured_output_retries":
            return SchemaMissError(evidence, result.session_id)
        if result.subtype == "error_max_turns":
            return OutputContractError(evidence)
        if result.stop_reason in _UNFINISHED or self._api_error == "max_output_tokens":
            return OutputContractError(f"the model stopped short: {evidence}")
        return self._api_failure(result.api_error_status, self._api_error, evidence)

    def _api_failure(self, status: int | None, error: str | None, evidence: str) -> ProviderError:
        if self._quota is not None and status == 429:
            return ProviderError("quota_exhausted", evidence, reset_at=reset_at(self._quota.resets_at))
        if is_spend_limit(evidence):
            return ProviderError("quota_exhausted", evidence, reset_at=end_of_spend_limit(evidence))
        if status is None or error == "billing_error":
            return ProviderError(_ERROR_CLASSES.get(error, "unknown"), evidence)
        return ProviderError(class_of_status(status), evidence)


def _block_event(block: sdk.ContentBlock, speaking: bool) -> events.Event | None:
    match block:
        case sdk.TextBlock() if speaking:
            return events.message_chunk(block.text)
        case sdk.ThinkingBlock() if speaking and block.thinking:
            return events.thought_chunk(block.thinking)
        case sdk.ToolUseBlock():
            return events.tool_call(block.id, block.name, raw_input=block.input)
        case sdk.ToolResultBlock(content=content):
            text = "\n".join(part.get("text", "") for part in content) if isinstance(content, list) else content
            return events.tool_call_update(block.tool_use_id, "failed" if block.is_error else "completed", text)
    return None
