"""OpenCode takes tool limits as configuration. Over ACP it gives only its last request's tokens, and no status."""

import asyncio
import json
import time
from contextlib import suppress
from subprocess import DEVNULL

from wf.language.plan import Json
from wf.providers.acp.agent import Agent
from wf.providers.acp.turn import Turn
from wf.providers.baselines import Totals, total
from wf.providers.protocol import ProviderError
from wf.providers.statuses import class_of_status

# One permission covers every tool that changes a file.
_TOOLS = {"Write": ("edit",), "write": ("edit",), "Agent": ("task",)}
_CONFIG_VARIABLE = "OPENCODE_CONFIG_CONTENT"
_LIMITED_AGENT = "wf"


class OpenCode(Agent):
    def prepare(self) -> None:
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

    def before_prompt(self, session: str) -> None:
        self._since_ms = int(time.time() * 1000)

    async def review(self, turn: Turn) -> None:
        if not turn.used_tools and turn.failure is None:
            return
        meter = turn.meter
        meter.tokens_unknown = True
        if not (replies := await self._replies(turn.session)):
            return
        error = replies[-1]["info"].get("error") or {}
        status = error.get("data", {}).get("statusCode")
        delegated = any(part.get("tool") == "task" for reply in replies for part in reply["parts"])
        meter.tokens = total(*(_tokens(reply["info"]["tokens"]) for reply in replies))
        meter.tokens_unknown = delegated or (bool(error) and not status)
        meter.cost_partial = meter.cost_usd is not None and meter.tokens_unknown
        if status and isinstance(turn.failure, ProviderError):
            wait = str(error["data"].get("responseHeaders", {}).get("retry-after", ""))
            retry_after_ms = int(wait) * 1000 if wait.isdecimal() else None
            turn.failure = ProviderError(class_of_status(status), turn.failure.evidence, retry_after_ms)

    async def _replies(self, session: str) -> list[Json]:
        """The model's replies to this prompt, from `opencode export`; none if that fails."""
        program = self.command[: self.command.index("acp")] if "acp" in self.command else self.command[:1]
        with (self.scratch / "export.json").open("w+b") as file:
            process = await asyncio.create_subprocess_exec(
                *program,
                "export",
                session,
                cwd=self.request.cwd,
                env=self.env,
                stdin=DEVNULL,
                stdout=file,
                stderr=DEVNULL,
            )
            try:
                await process.wait()
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
            file.seek(0)
            try:
                replies = [each for each in json.load(file)["messages"] if each["info"]["role"] == "assistant"]
                return [reply for reply in replies if reply["info"]["time"]["created"] >= self._since_ms]
            except (ValueError, KeyError):
                return []


def _tokens(counts: Json) -> Totals:
    read, written = counts["cache"]["read"], counts["cache"]["write"]
    output = counts["output"] + counts["reasoning"]
    return {"input": counts["input"] + read + written, "output": output, "cacheRead": read, "cacheWrite": written}
