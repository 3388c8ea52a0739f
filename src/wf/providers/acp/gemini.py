"""Gemini CLI takes its model on the command line, and ends normally after a reply that it could not complete.

Only its telemetry says why a reply ended, so wf has that written to a scratch file.
"""

import json
import re
from contextlib import suppress
from pathlib import Path

from wf.providers.acp.agent import Agent
from wf.providers.acp.turn import CUT_OFF, Turn
from wf.providers.protocol import OutputContractError, ProviderError

_UNFINISHED = {"length": "max_tokens", "content_filter": "refusal"}
_SYSTEM_FOLDERS = ("/etc/gemini-cli", "/Library/Application Support/GeminiCli")
# The file is a series of indented JSON objects.
_RECORD = re.compile(r"^\{$.*?^\}$", re.MULTILINE | re.DOTALL)


class Gemini(Agent):
    # It flushes its telemetry on the way out, which can be slow.
    exit_seconds = 15

    def prepare(self) -> None:
        if model := self.choices.pop("model"):
            self.command.append(f"--model={model}")
        # Telemetry goes to one place, and the user's may be an audit trail.
        self._telemetry = None if self._has_own_telemetry() else self.file_for_wf("telemetry.json")
        if self._telemetry:
            settings = {"ENABLED": "true", "TARGET": "local", "OUTFILE": str(self._telemetry), "LOG_PROMPTS": "false"}
            self.env |= {f"GEMINI_TELEMETRY_{name}": value for name, value in settings.items()}

    def review(self, turn: Turn) -> None:
        if turn.failure is not None or not turn.answered:
            return
        # A version that reports usage follows every finished reply with it.
        if turn.meter.tokens is not None and turn.spoke_since_usage:
            turn.failure = ProviderError("transient", "gemini: the stream ended before the reply was complete")
            turn.meter.tokens_unknown, turn.meter.stop_reason = True, None
        elif self._telemetry and (reason := _why_unfinished(self._telemetry)):
            turn.failure, turn.meter.stop_reason = OutputContractError(CUT_OFF[reason]), reason

    def _has_own_telemetry(self) -> bool:
        folders = [Path(self.env.get("GEMINI_CLI_HOME") or self.home, ".gemini"), Path(self.request.cwd, ".gemini")]
        files = [folder / "settings.json" for folder in folders]
        files += [file for folder in _SYSTEM_FOLDERS for file in Path(folder).glob("*.json")]
        files += [Path(value) for name, value in self.env.items() if name.startswith("GEMINI_CLI_SYSTEM_")]
        for file in files:
            # The settings may hold comments, so they are searched and not parsed.
            with suppress(OSError):
                if re.search(rb'"telemetry"\s*:\s*\{(?:[^{}]|\{[^{}]*\})*"enabled"\s*:\s*true', file.read_bytes()):
                    return True
        return self.env.get("GEMINI_TELEMETRY_ENABLED", "").lower() in ("true", "1")


def _why_unfinished(telemetry: Path) -> str | None:
    """The stop reason of the main agent's last reply, if that was not whole."""
    records = (json.loads(text).get("attributes", {}) for text in _RECORD.findall(telemetry.read_text("utf-8")))
    replies = [each for each in records if "finish_reasons" in each and each.get("role", "main") == "main"]
    return next((_UNFINISHED[reason] for reason in replies[-1]["finish_reasons"] if reason in _UNFINISHED), None)
