"""Copilot CLI sends a failure as an ordinary reply that ends normally. Its session log tells the two apart."""

from pathlib import Path

from wf.providers.acp.agent import Agent, SessionLog
from wf.providers.acp.turn import Turn
from wf.providers.protocol import FailureClass, ProviderError
from wf.providers.statuses import class_of_status

_TOOLS = {
    "Bash": ("bash", "read_bash", "stop_bash", "list_bash"),
    "Read": ("view",),
    "Write": ("create",),
    "WebFetch": ("web_fetch",),
    "WebSearch": ("web_search",),
    "Agent": ("task",),
}
_ERROR_TYPES: dict[str, FailureClass] = {
    "authentication": "auth",
    "authorization": "auth",
    "quota": "quota_exhausted",
    "rate_limit": "rate_limited",
}


class Copilot(Agent):
    def prepare(self) -> None:
        self.command.append("--no-ask-user")
        for category, flag in (("model", "--model"), ("thought_level", "--reasoning-effort")):
            if value := self.choices.pop(category):
                self.command.append(f"{flag}={value}")
        allowed, denied = self.tool_lists(_TOOLS)
        if allowed is not None:
            # An empty list would mean no limit.
            names = [name for name in allowed if name not in denied] + list(self.request.mcp_servers)
            self.command.append(f"--available-tools={','.join(names) or 'none'}")
        elif denied:
            self.command.append(f"--excluded-tools={','.join(denied)}")

    def before_prompt(self, session: str) -> None:
        home = Path(self.env.get("COPILOT_HOME") or self.home / ".copilot")
        self._log = SessionLog(home / "session-state" / session / "events.jsonl")

    async def review(self, turn: Turn) -> None:
        last = None
        for event in self._log.added():
            if event.get("type") in ("assistant.message", "session.error"):
                last = event
        if turn.failure is not None:
            return
        if last is None:
            turn.failure = ProviderError(
                "unknown", f"{self._log.path} shows no reply. Copilot said: {turn.text[-500:]}"
            )
        elif last["type"] == "assistant.message":
            turn.text = last["data"]["content"]
        else:
            error = last["data"]
            status = error.get("statusCode")
            failure_class = _ERROR_TYPES.get(error.get("errorType")) or class_of_status(status or 0)
            turn.failure = ProviderError(failure_class, f"copilot: {error.get('message')}")
            turn.meter.stop_reason = None
            turn.meter.tokens_unknown = failure_class == "unknown"
