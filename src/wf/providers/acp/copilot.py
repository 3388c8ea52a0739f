"""Copilot CLI sends a failure as an ordinary reply that ends normally. Its session log tells the two apart."""

import json
from pathlib import Path

from wf.language.plan import Json
from wf.providers.acp.agent import Agent, json_lines
from wf.providers.acp.turn import CUT_OFF, Turn
from wf.providers.baselines import Totals, total
from wf.providers.protocol import FailureClass, OutputContractError, ProviderError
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
_UNFINISHED = {"length": CUT_OFF["max_tokens"], "content_filter": CUT_OFF["refusal"]}


class Copilot(Agent):
    def prepare(self) -> None:
        self.command.append("--no-ask-user")
        for category, flag in (("model", "--model"), ("thought_level", "--reasoning-effort")):
            if value := self.choices.pop(category):
                self.command.append(f"{flag}={value}")
        if self.mcp_servers:
            self._move_mcp_servers_to_a_file()
        allowed, denied = self.tool_lists(_TOOLS)
        if allowed is not None:
            # An empty list would mean no limit.
            names = [name for name in allowed if name not in denied] + list(self.request.mcp_servers)
            self.command.append(f"--available-tools={','.join(names) or 'none'}")
        elif denied:
            self.command.append(f"--excluded-tools={','.join(denied)}")

    def _move_mcp_servers_to_a_file(self) -> None:
        """Over ACP, Copilot drops a server that is a command."""
        servers = {
            name: {"type": "stdio" if "command" in server else "http", "args": [], "tools": ["*"]} | server
            for name, server in self.mcp_servers.items()
        }
        path = self.scratch / "mcp.json"
        path.write_text(json.dumps({"mcpServers": servers}))
        self.command.append(f"--additional-mcp-config=@{path}")
        self.mcp_servers = {}

    def before_prompt(self, session: str) -> None:
        home = Path(self.env.get("COPILOT_HOME") or self.home / ".copilot")
        self._log = home / "session-state" / session / "events.jsonl"
        self._start = self._log.stat().st_size if self._log.exists() else 0

    def review(self, turn: Turn) -> None:
        last, requests = None, []
        answer_from = settled = 0
        for event in json_lines(self._log, self._start):
            if event.get("type") == "session.usage_record":
                requests.append(event["data"]["usage"])
            elif event.get("type") in ("assistant.message", "session.error"):
                last, answer_from, settled = event, settled, len(requests)
        if requests and not turn.reported_tokens:
            turn.meter.tokens = total(*map(_tokens, requests))
        if not turn.answered or turn.failure is not None:
            return
        # Past the token limit Copilot has the model carry on, but keeps only the last piece.
        reasons = (request.get("finishReason") for request in requests[answer_from:])
        if last is None:
            turn.failure = ProviderError("unknown", f"{self._log} shows no reply. Copilot said: {turn.text[-500:]}")
        elif last["type"] == "session.error":
            _fail(turn, last["data"])
        elif reason := next((each for each in reasons if each in _UNFINISHED), None):
            turn.failure, turn.meter.stop_reason = OutputContractError(_UNFINISHED[reason]), reason
        else:
            turn.text = last["data"]["content"]
            # Every request is announced with a usage update. One that broke off and was repeated has no record.
            turn.meter.tokens_unknown |= turn.usage_updates > len(requests)


def _fail(turn: Turn, error: Json) -> None:
    status = error.get("statusCode")
    refusal = _ERROR_TYPES.get(error.get("errorType")) or (class_of_status(status) if status else None)
    # A `query` error with no status is a request that got no whole reply.
    otherwise: FailureClass = "transient" if error.get("errorType") == "query" else "unknown"
    turn.failure = ProviderError(refusal or otherwise, f"copilot: {error.get('message')}")
    turn.meter.stop_reason, turn.meter.tokens_unknown = None, refusal is None


def _tokens(usage: Json) -> Totals:
    axes = ("input", "output", "cacheRead", "cacheWrite")
    return {axis: usage[f"{axis}Tokens"] for axis in axes if f"{axis}Tokens" in usage}
