"""Pi speaks ACP through `pi-acp`, which passes on neither options, usage nor failures.

Options go in a script that stands in for `pi`. The rest is read from Pi's own session file.
"""

import json
import shlex
from pathlib import Path

from wf.language.plan import Json
from wf.providers.acp.agent import Agent, SessionLog
from wf.providers.acp.turn import Turn
from wf.providers.baselines import total
from wf.providers.protocol import Meter, OutputContractError, ProviderError

_TOOLS = {"Glob": ("find",)}
_COMMAND_VARIABLE = "PI_ACP_PI_COMMAND"


class Pi(Agent):
    def prepare(self) -> None:
        allowed, denied = self.tool_lists(_TOOLS)
        flags = ["--exclude-tools", ",".join(denied)] if denied else []
        if allowed is not None:
            flags += ["--tools", ",".join(allowed)] if allowed else ["--no-tools"]
            # Pi keeps its MCP tools unless the list names one.
            flags += [] if any(name.startswith("mcp__") for name in allowed) else ["--no-mcp"]
        if flags:
            script = self.scratch / "pi"
            words = shlex.join([self.env.get(_COMMAND_VARIABLE, "pi"), *flags])
            script.write_text(f'#!/bin/sh\nexec {words} "$@"\n', encoding="utf-8")
            script.chmod(0o700)
            self.env[_COMMAND_VARIABLE] = str(script)

    def before_prompt(self, session: str) -> None:
        index = self.home / ".pi/pi-acp/session-map.json"
        try:
            self._log = SessionLog(Path(json.loads(index.read_bytes())["sessions"][session]["sessionFile"]))
        except (OSError, ValueError, KeyError) as error:
            # Every pi-acp process rewrites the index, so one that started alongside may have displaced the entry.
            raise ProviderError("transient", f"{index} does not say where Pi keeps this session") from error

    async def review(self, turn: Turn) -> None:
        last = None
        for entry in self._log.added():
            message = entry.get("message") or entry
            if message.get("usage"):
                _count(turn.meter, message)
            if message.get("role") == "assistant":
                last = message
        if turn.failure is not None:
            return
        if last is None:
            turn.failure = ProviderError("unknown", f"{self._log.path} shows no reply. Pi said: {turn.text[-500:]}")
            return
        turn.text = "".join(part["text"] for part in last["content"] if part["type"] == "text")
        turn.meter.model = last.get("responseModel") or last.get("model")
        turn.meter.stop_reason = reason = last["stopReason"]
        if reason == "length":
            turn.failure = OutputContractError("the reply was cut off at the token limit")
        elif reason in ("error", "aborted"):
            # Pi gives the cause in words only, and has already retried what it judged worth retrying.
            turn.failure = ProviderError("unknown", f"pi: {last.get('errorMessage') or reason}")


def _count(meter: Meter, message: Json) -> None:
    usage = message["usage"]
    cache = {"cacheRead": usage["cacheRead"], "cacheWrite": usage["cacheWrite"]}
    tokens = {"input": usage["input"] + sum(cache.values()), "output": usage["output"]} | cache
    meter.tokens = total(meter.tokens or {}, tokens)
    meter.cost_usd = (meter.cost_usd or 0) + usage["cost"]["total"]
    if message.get("stopReason") in ("error", "aborted") and (message["content"] or tokens["input"]):
        meter.tokens_unknown = meter.cost_partial = True
