"""Where each agent's program keeps its files, and which of them tell it what to run.

A confined program must write in its folder, where it renews its login and saves its sessions. Its settings lie there
too, and you later run them unconfined without having seen a diff. So they are protected.
"""

import glob
import json
import os
import re
from collections.abc import Mapping
from typing import NamedTuple

from wf.host.sandbox.places import expand


class Folder(NamedTuple):
    places: tuple[str, ...]
    settings: str = ""
    """Names in it, with spaces between. `.` is all of it."""


# Settings often name a script or further instructions that lie beside them.
_BESIDE_SETTINGS = ("*.md", "*.sh", "*.py", "*.js", "*.mjs", "*.ts")
_PROGRAMS = {
    "claude": (
        Folder(
            ("~/.claude", "$CLAUDE_CONFIG_DIR"),
            "settings.json settings.local.json .claude.json .config.json CLAUDE.md rules hooks scripts commands agents"
            " skills output-styles workflows local plugins/installed_plugins.json plugins/known_marketplaces.json"
            " plugins/cache plugins/marketplaces",
        ),
        Folder(("~/.claude.json",), "."),
    ),
    "codex": (
        Folder(
            ("~/.codex", "$CODEX_HOME"),
            "config.toml .env AGENTS.md AGENTS.override.md hooks.json hooks rules prompts agents skills plugins"
            " packages",
        ),
    ),
    "gemini": (
        Folder(
            ("~/.gemini", "$GEMINI_CLI_HOME/.gemini"),
            "settings.json .env GEMINI.md trustedFolders.json trusted_hooks.json policies hooks commands agents skills"
            " extensions",
        ),
    ),
    "opencode": (
        Folder(("$XDG_DATA_HOME/opencode", "$XDG_STATE_HOME/opencode")),
        Folder(("$XDG_CONFIG_HOME/opencode",), "."),
    ),
    "pi": (
        Folder(("~/.pi",)),
        Folder(
            ("~/.pi/agent", "$PI_CODING_AGENT_DIR"),
            "settings.json models.json mcp.json trust.json AGENTS.md SYSTEM.md APPEND_SYSTEM.md prompts skills"
            " extensions npm git bin",
        ),
    ),
    "copilot": (
        Folder(
            ("~/.copilot", "$COPILOT_HOME"),
            "settings.json config.json mcp-config.json lsp-config.json permissions-config.json copilot-instructions.md"
            " instructions hooks agents skills extensions installed-plugins pkg",
        ),
    ),
    "qwen": (Folder(("~/.qwen",), "settings.json .env QWEN.md trustedFolders.json commands agents skills extensions"),),
}
_TRUST_IN_A_PROJECT = ("hasTrustDialogAccepted", "allowedTools", "enabledMcpjsonServers", "enableAllProjectMcpServers")
_COPILOTS_FIRST_LAUNCH = re.compile(rb'(//[\w .]*\n)*\{\s*"firstLaunchAt": "[\w:.-]+"\s*\}\s*')


def agent_paths(agent: str, env: Mapping[str, str]) -> list[str]:
    """Where an agent's program keeps its login and sessions. Empty for a program that is not known."""
    return [path for folder in _PROGRAMS.get(agent, ()) for path in expand(folder.places, env)]


def all_agent_paths(env: Mapping[str, str]) -> list[str]:
    return [path for agent in _PROGRAMS for path in agent_paths(agent, env)]


def agent_settings(agent: str, env: Mapping[str, str]) -> list[str]:
    """What it must not change among `agent_paths`, whether that exists yet or not."""
    paths = []
    for folder in _PROGRAMS.get(agent, ()):
        for root in expand(folder.places, env):
            beside = [name for pattern in _BESIDE_SETTINGS for name in glob.glob(pattern, root_dir=root)]
            paths += [os.path.normpath(f"{root}/{name}") for name in (*folder.settings.split(), *beside)]
    return paths


def settings_in(path: str, content: bytes) -> bytes | None:
    """A file without what its program notes there by itself. None if that is all."""
    if _COPILOTS_FIRST_LAUNCH.fullmatch(content):
        return None
    return _in_claude_json(content) if path.endswith("/.claude.json") else content


def _in_claude_json(content: bytes) -> bytes | None:
    try:
        document = json.loads(content)
        holders = [(None, document), *document.get("projects", {}).items()]
        keys = ("mcpServers", "env", *_TRUST_IN_A_PROJECT)
        found = [[name, key, each[key]] for name, each in holders for key in keys if each.get(key)]
    except (ValueError, TypeError, AttributeError, RecursionError):
        return content
    return json.dumps(found, sort_keys=True).encode() if found else None
