"""Gemini CLI takes its model on the command line, and its number of attempts from a settings file."""

import json
import os

from wf.providers.acp.agent import Agent

_DEFAULTS_VARIABLE = "GEMINI_CLI_SYSTEM_DEFAULTS_PATH"
_SYSTEM_DEFAULTS = (
    "/etc/gemini-cli/system-defaults.json",
    "/Library/Application Support/GeminiCli/system-defaults.json",
)


class Gemini(Agent):
    def prepare(self) -> None:
        if model := self.choices.pop("model"):
            self.command.append(f"--model={model}")
        # The lowest layer of settings, and only if no administrator uses it.
        if _DEFAULTS_VARIABLE not in self.env and not any(map(os.path.exists, _SYSTEM_DEFAULTS)):
            defaults = self.scratch / "defaults.json"
            defaults.write_text(json.dumps({"general": {"maxAttempts": 1}}))
            self.env[_DEFAULTS_VARIABLE] = str(defaults)
