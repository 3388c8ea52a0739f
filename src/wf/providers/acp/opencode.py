"""OpenCode takes tool limits as configuration.

Over ACP it gives only its last request's tokens, no HTTP status, and `end_turn` for a reply that was cut off. Its
database has all three. `opencode export` would too, but takes over a second to start.
"""

import json
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from wf.language.plan import Json
from wf.providers.acp.agent import Agent
from wf.providers.acp.turn import CUT_OFF, Turn
from wf.providers.baselines import Totals, total
from wf.providers.protocol import OutputContractError, ProviderError
from wf.providers.statuses import class_of_status, retry_after_ms

# One permission covers every tool that changes a file.
_TOOLS = {"Write": ("edit",), "write": ("edit",), "Agent": ("task",)}
_CONFIG_VARIABLE = "OPENCODE_CONFIG_CONTENT"
_LIMITED_AGENT = "wf"
# Sub-agents work in child sessions. A fork's copies of earlier messages keep their first time.
_MESSAGES = """
    WITH RECURSIVE family(id) AS (
        SELECT :session UNION SELECT session.id FROM session, family WHERE parent_id = family.id
    )
    SELECT session_id = :session, id, data FROM message
    WHERE session_id IN family AND time_created >= :since ORDER BY time_created, id
"""
_PARTS = """
    SELECT json_extract(data, '$.type'), json_extract(data, '$.text') FROM part WHERE message_id = ? ORDER BY id
"""


class OpenCode(Agent):
    saves_as_it_goes = True

    def prepare(self) -> None:
        if self.request.sandbox:
            self._set_up_config_folder()
        allowed, denied = self.tool_lists(_TOOLS)
        if allowed is None and not denied:
            return
        # The last rule that matches wins, and an agent's rules come after the user's. A sub-agent has its own.
        if allowed is None:
            rules = {"task": "deny"}
        else:
            servers = [f"{server}_*" for server in self.request.mcp_servers]
            rules = {"*": "deny"} | dict.fromkeys([*allowed, *servers, "external_directory"], "allow")
        try:
            config = json.loads(self.env.get(_CONFIG_VARIABLE) or "{}")
        except ValueError as error:
            raise ProviderError("misconfigured", f"{_CONFIG_VARIABLE} must be plain JSON: {error}") from error
        limited = {"mode": "primary", "permission": rules | dict.fromkeys(denied, "deny")}
        config.setdefault("agent", {})[_LIMITED_AGENT] = limited
        self.env[_CONFIG_VARIABLE] = json.dumps(config)
        self.choices["mode"] = _LIMITED_AGENT

    def _set_up_config_folder(self) -> None:
        """It is read-only in the sandbox, and OpenCode gives up if it can neither find nor write this file."""
        folder = Path(self.env.get("XDG_CONFIG_HOME") or self.home / ".config", "opencode")
        with suppress(OSError), (folder / ".gitignore").open("x") as file:
            file.write("node_modules\npackage.json\npackage-lock.json\nbun.lock\n.gitignore\n")

    def before_prompt(self, session: str) -> None:
        self._since_ms = int(time.time() * 1000)
        self._data = Path(self.env.get("XDG_DATA_HOME") or self.home / ".local/share", "opencode")
        self._log = self._data / "log/opencode.log"
        self._log_start = self._log.stat().st_size if self._log.exists() else 0

    def review(self, turn: Turn) -> None:
        meter, replies = turn.meter, self._replies(turn.session)
        if not (own := [reply for is_own, reply in replies if is_own]):
            meter.tokens_unknown = True
            return
        meter.tokens = total(*(_tokens(reply["tokens"]) for _, reply in replies))
        meter.cost_usd = round(sum(reply["cost"] for _, reply in replies), 12)
        if not turn.answered:
            return
        error = own[-1].get("error", {}).get("data", {})
        status = error.get("statusCode")
        meter.tokens_unknown = any(_uncounted(reply) for _, reply in replies) or self._lost_a_stream(turn.session)
        if isinstance(turn.failure, ProviderError):
            if status or error.get("isRetryable"):
                failure_class = class_of_status(status) if _refused(own[-1]) else "transient"
                wait = retry_after_ms(error.get("responseHeaders", {}))
                turn.failure = ProviderError(failure_class, turn.failure.evidence, wait)
        elif own[-1].get("finish") == "length":
            turn.failure, meter.stop_reason = OutputContractError(CUT_OFF["max_tokens"]), "max_tokens"
        elif len(own[-1]["tries"]) > 1:
            turn.text = own[-1]["tries"][-1]

    def _lost_a_stream(self, session: str) -> bool:
        """A stream that broke before OpenCode had read an event shows only in its log. A refusal is an APICallError."""
        marks = ('message="stream error"', f"session.id={session}")
        with suppress(OSError), self._log.open(errors="replace") as log:
            log.seek(self._log_start)
            return any(all(mark in line for mark in marks) and "APICallError" not in line for line in log)
        return False

    def _replies(self, session: str) -> list[tuple[bool, Json]]:
        """The model's replies to this prompt, and whether each is the main agent's. Empty if they cannot be read."""
        database = (self._data / (self.env.get("OPENCODE_DB") or "opencode.db")).absolute()
        try:
            with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True, timeout=1)) as connection:
                rows = connection.execute(_MESSAGES, {"session": session, "since": self._since_ms})
                return [
                    (own, reply | {"tries": _tries(connection, identity)})
                    for own, identity, text in rows
                    if (reply := json.loads(text))["role"] == "assistant"
                ]
        except (sqlite3.Error, ValueError):
            return []


def _tries(connection: sqlite3.Connection, message: str) -> list[str]:
    """The text of each stream in a reply. OpenCode asks again after a broken one, and over ACP they run together."""
    tries: list[str] = []
    for kind, text in connection.execute(_PARTS, (message,)):
        if kind == "step-start":
            tries.append("")
        elif kind == "text" and tries:
            tries[-1] += text
    return tries


def _uncounted(reply: Json) -> bool:
    return len(reply["tries"]) > bool(reply.get("finish")) or not (reply.get("finish") or _refused(reply))


def _refused(reply: Json) -> bool:
    return bool(reply.get("error", {}).get("data", {}).get("statusCode", 0) >= 400)


def _tokens(counts: Json) -> Totals:
    read, written = counts["cache"]["read"], counts["cache"]["write"]
    output = counts["output"] + counts["reasoning"]
    return {"input": counts["input"] + read + written, "output": output, "cacheRead": read, "cacheWrite": written}
