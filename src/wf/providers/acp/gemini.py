"""Gemini CLI takes its model on the command line, and ends normally after a reply that it could not complete.

Only its telemetry says why a reply ended, so wf has that written to a scratch file. Telemetry goes to one place, and
the user's own may be an audit trail. Then wf has Gemini record the model's responses instead.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from wf.providers.acp.agent import Agent, json_lines
from wf.providers.acp.turn import CUT_OFF, Turn
from wf.providers.protocol import OutputContractError, ProviderError

_UNFINISHED = {"length": "max_tokens", "content_filter": "refusal"}
_FILTERED = ("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY")
_UNFINISHED |= {"MAX_TOKENS": "max_tokens", **dict.fromkeys(_FILTERED, "refusal")}
_SYSTEM_FOLDERS = ("/etc/gemini-cli", "/Library/Application Support/GeminiCli")
# The file is a series of indented JSON objects.
_RECORD = re.compile(r"^\{$.*?^\}$", re.MULTILINE | re.DOTALL)
# The settings may hold comments, so they are searched and not parsed.
_TELEMETRY_ON = re.compile(rb'"telemetry"\s*:\s*\{(?:[^{}]|\{[^{}]*\})*"enabled"\s*:\s*true')
_GOOGLE_LOGIN = re.compile(rb'"selectedType"\s*:\s*"(oauth-personal|compute-default-credentials|cloud-shell)"')


class Gemini(Agent):
    # It flushes its telemetry on the way out, which can be slow.
    exit_seconds = 15

    def prepare(self) -> None:
        if model := self.choices.pop("model"):
            self.command.append(f"--model={model}")
        record = self.file_for_wf("replies.json")
        self._last_reasons: Callable[[], list[str]] = list
        if not self._is_set(_TELEMETRY_ON, "GEMINI_TELEMETRY_ENABLED"):
            settings = {"ENABLED": "true", "TARGET": "local", "OUTFILE": str(record), "LOG_PROMPTS": "false"}
            self.env |= {f"GEMINI_TELEMETRY_{name}": value for name, value in settings.items()}
            self._last_reasons = partial(_reasons_in_telemetry, record)
        # While it records, Gemini does not ask a Google account for its administrator's limits.
        elif not self._is_set(_GOOGLE_LOGIN, "GOOGLE_GENAI_USE_GCA", "GEMINI_CLI_USE_COMPUTE_ADC", "CLOUD_SHELL"):
            self.command.append(f"--record-responses={record}")
            self._last_reasons = partial(_reasons_in_responses, record)

    def review(self, turn: Turn) -> None:
        if turn.failure is not None or not turn.answered:
            return
        # A version that reports usage follows every finished reply with it.
        if turn.meter.tokens is not None and turn.spoke_since_usage:
            turn.failure = ProviderError("transient", "gemini: the stream ended before the reply was complete")
            turn.meter.tokens_unknown, turn.meter.stop_reason = True, None
        elif reason := next(filter(None, map(_UNFINISHED.get, self._last_reasons())), None):
            turn.failure, turn.meter.stop_reason = OutputContractError(CUT_OFF[reason]), reason

    def _is_set(self, setting: re.Pattern[bytes], *switches: str) -> bool:
        folders = [Path(self.env.get("GEMINI_CLI_HOME") or self.home, ".gemini"), Path(self.request.cwd, ".gemini")]
        files = [folder / "settings.json" for folder in folders]
        files += [file for folder in _SYSTEM_FOLDERS for file in Path(folder).glob("*.json")]
        files += [Path(value) for name, value in self.env.items() if name.startswith("GEMINI_CLI_SYSTEM_")]
        for file in files:
            with suppress(OSError):
                if setting.search(file.read_bytes()):
                    return True
        return any(self.env.get(name, "").lower() in ("true", "1") for name in switches)


def _reasons_in_telemetry(file: Path) -> list[str]:
    """Why the main agent's last reply ended."""
    records = (json.loads(text).get("attributes", {}) for text in _RECORD.findall(file.read_text("utf-8")))
    replies = [each for each in records if "finish_reasons" in each and each.get("role", "main") == "main"]
    return list(replies[-1]["finish_reasons"])


def _reasons_in_responses(file: Path) -> list[str]:
    """Only agents stream, and a sub-agent ends before the main agent's last reply."""
    streams = [each["response"] for each in json_lines(file) if each["method"] == "generateContentStream"]
    return [candidate.get("finishReason") for chunk in streams[-1] for candidate in chunk.get("candidates", ())]
