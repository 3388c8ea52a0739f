"""How to point each real back end at the scripted model, and at nothing else."""

import json
import os
import shlex
import shutil
from collections.abc import Callable
from typing import NamedTuple

KEY = "dummy-key-for-tests"
MODEL = "claude-sonnet-4-6"


class Backend(NamedTuple):
    name: str
    configure: Callable
    """Takes a home folder and the model's URL. Writes settings, and returns environment variables."""
    shell_tool: tuple[str, str]
    """The name of the tool that runs a command, and of its argument."""
    programs: tuple[str, ...] = ()
    retries_itself: bool = False
    """It repeats a failed request, and has no setting that says not to."""

    def shell(self, command):
        tool, argument = self.shell_tool
        return {"tool": tool, "input": {argument: command} | ({} if self.name == "codex" else {"description": "work"})}

    def environment(self, home, url):
        # Whatever an agent would fetch from elsewhere goes to the scripted server, which refuses it.
        proxies = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1"}
        return proxies | {name.lower(): value for name, value in proxies.items()} | self.configure(home, url)


def _write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def _anthropic(home, url):
    return {"ANTHROPIC_API_KEY": KEY, "ANTHROPIC_BASE_URL": url}


def _claude(home, url):
    return _anthropic(home, url) | {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}


def _codex(home, url):
    config = f"""
        model = "scripted-model"
        model_provider = "scripted"
        check_for_update_on_startup = false
        analytics.enabled = false
        features = {{ plugins = false, apps = false }}
        [model_providers.scripted]
        name = "scripted"
        base_url = "{url}/v1"
        env_key = "SCRIPTED_KEY"
        wire_api = "responses"
    """
    _write(home / ".codex/config.toml", config)
    return {"SCRIPTED_KEY": KEY}


def _opencode(home, url):
    config = {
        "model": f"anthropic/{MODEL}",
        "provider": {"anthropic": {"options": {"baseURL": f"{url}/v1", "apiKey": KEY}}},
        "agent": {"title": {"disable": True}},
        "permission": {"bash": "ask"},
    }
    # Without this folder, OpenCode installs its plugin library.
    _write(home / ".config/opencode/node_modules/.keep", "")
    library = {"dependencies": {"@opencode-ai/plugin": "*"}}
    _write(home / ".config/opencode/package-lock.json", {"packages": {"": library}})
    switches = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "CLAUDE_CODE")
    disabled = {f"OPENCODE_DISABLE_{switch}": "1" for switch in switches}
    return disabled | {"OPENCODE_PURE": "1", "OPENCODE_CONFIG_CONTENT": json.dumps(config)}


def _gemini(home, url):
    settings = {
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False, "maxAttempts": 1},
        "model": {"name": "gemini-2.5-flash"},
    }
    _write(home / ".gemini/settings.json", settings)
    return {"GEMINI_API_KEY": KEY, "GOOGLE_GEMINI_BASE_URL": url, "GEMINI_CLI_TRUST_WORKSPACE": "true"}


def _copilot(home, url):
    provider = {"TYPE": "anthropic", "BASE_URL": url, "API_KEY": KEY}
    own_key = {f"COPILOT_PROVIDER_{name}": value for name, value in provider.items()}
    return own_key | {"COPILOT_OFFLINE": "true", "COPILOT_MODEL": MODEL}


def _pi(home, url):
    _write(home / ".pi/agent/models.json", {"providers": {"anthropic": {"baseUrl": url, "apiKey": KEY}}})
    _write(home / ".pi/agent/settings.json", {"defaultProvider": "anthropic", "defaultModel": MODEL})
    # Pi needs a newer Node than many machines have, so bun runs it. pi-acp runs npm to look for updates.
    programs = {"pi": f'exec bun {shlex.quote(shutil.which("pi"))} "$@"', "npm": "exit 1"}
    for name, line in programs.items():
        _write(home / "bin" / name, f"#!/bin/sh\n{line}\n")
        (home / "bin" / name).chmod(0o755)
    return {"PI_OFFLINE": "1", "PATH": f"{home / 'bin'}{os.pathsep}{os.environ['PATH']}"}


BACKENDS = {
    backend.name: backend
    for backend in (
        Backend("anthropic", _anthropic, ("Bash", "command")),
        Backend("claude", _claude, ("Bash", "command")),
        Backend("codex", _codex, ("exec_command", "cmd")),
        Backend("opencode", _opencode, ("bash", "command"), ("opencode",), retries_itself=True),
        Backend("gemini", _gemini, ("run_shell_command", "command"), ("gemini",)),
        Backend("copilot", _copilot, ("bash", "command"), ("copilot",), retries_itself=True),
        Backend("pi", _pi, ("bash", "command"), ("pi", "pi-acp", "bun", "node")),
        Backend("custom", lambda home, url: {}, ("", "")),
    )
}


def chosen(*usual):
    """The back ends that WF_TEST_AGENTS names, or else the usual ones."""
    named = os.environ.get("WF_TEST_AGENTS")
    return named.split(",") if named else usual
