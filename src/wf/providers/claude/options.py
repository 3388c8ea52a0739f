"""Turns a request into the Agent SDK's options."""

import json
import shutil
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, cast

import claude_agent_sdk
from claude_agent_sdk import (
    AgentDefinition,
    CanUseTool,
    ClaudeAgentOptions,
    HookMatcher,
    PermissionResultAllow,
    PermissionResultDeny,
)

from wf.language.plan import Json
from wf.providers.agent_process import MAX_MESSAGE_BYTES
from wf.providers.claude.leash import leash_hooks
from wf.providers.protocol import AgentRequest, ProviderError
from wf.providers.settings import text_list

_NEED_A_PERSON = ("AskUserQuestion", "EnterPlanMode", "ExitPlanMode")
# Their work would be reported in a later turn, when the node has ended.
_REPORT_LATER = ("Monitor", "ScheduleWakeup", "CronCreate")
_FORCED_ENV = {
    # Each repeat is announced, and the supervisor says when there have been enough.
    "CLAUDE_CODE_MAX_RETRIES": "10",
    # Otherwise a broken stream is asked for again in silence, and what it cost is left out of the totals.
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    # The prompt is on disk before the session is announced.
    "CLAUDE_CODE_EAGER_FLUSH": "1",
    # The model is promised word of a background command, and ends its turn to wait for that. Waiting with it is no
    # cure: tests and a server that never ends look alike.
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
}
# With no background to run in, a long command needs more than the ten minutes that the model may usually ask for.
_DEFAULT_ENV = {"BASH_MAX_TIMEOUT_MS": str(24 * 3_600_000)}
_DEFAULT_THINKING_TOKENS = 10_000
_BUNDLED = Path(claude_agent_sdk.__file__).with_name("_bundled") / "claude"


def build_options(request: AgentRequest, scratch: Path) -> ClaudeAgentOptions:
    """Texts that may be long or secret go to files in `scratch`, not on the command line."""
    given = request.options
    options = ClaudeAgentOptions(
        cwd=request.cwd,
        env=_environment(request),
        model=request.model,
        effort=cast(Any, request.effort),
        thinking=_thinking(given.get("thinking")),
        fallback_model=given.get("fallbackModel"),
        betas=list(given.get("betas", ())),
        max_turns=request.max_turns,
        max_budget_usd=given.get("maxBudgetUsd"),
        resume=request.session,
        fork_session=request.session is not None,
        setting_sources=cast(Any, text_list({**request.settings, **given}, "settingSources", ("project", "user"))),
        skills=list(given.get("skills", ())),
        agents={name: AgentDefinition(**agent) for name, agent in given.get("agents", {}).items()},
        hooks={event: [_hook(entry) for entry in entries] for event, entries in given.get("hooks", {}).items()},
        settings=_settings(request, scratch),
        # A message is echoed as it enters the conversation.
        extra_args={"replay-user-messages": None},
        verbatim_prompts=True,
        include_partial_messages=True,
        wait_for_background_agents=True,
        max_buffer_size=MAX_MESSAGE_BYTES,
    )
    if request.schema is not None:
        options.output_format = {"type": "json_schema", "schema": dict(request.schema)}
    _confine(options, request)
    if request.mcp_servers:
        options.mcp_servers = _write(scratch / "mcp.json", json.dumps({"mcpServers": _mcp_servers(request)}))
    _set_system_prompt(options, request, scratch)
    _set_tools(options, request)
    _set_plugins(options, request)
    return options


def installed_plugins(request: AgentRequest) -> list[str]:
    """The entries of `plugins` that name an installed plugin, not a folder."""
    return [entry for entry in request.options.get("plugins", ()) if not _folder(request, entry).is_dir()]


def _confine(options: ClaudeAgentOptions, request: AgentRequest) -> None:
    if request.sandbox is None:
        return
    program = str(_BUNDLED) if _BUNDLED.is_file() else shutil.which("claude", path=request.env.get("PATH"))
    if program is None:
        raise ProviderError("misconfigured", "The Agent SDK has no Claude Code of its own, and `claude` is not on PATH")
    options.cli_path = request.sandbox.wrapper_script(program)
    options.env["CLAUDE_CODE_TMPDIR"] = request.sandbox.policy.temp
    if options.resume and _BUNDLED.is_file():
        options.extra_args["await-initialize"] = None  # The SDK adds it only when it knows its own copy by the path.


def _environment(request: AgentRequest) -> dict[str, str]:
    # CLAUDECODE says that wf was itself started from Claude Code, which is nothing to the new session.
    env = {name: value for name, value in request.env.items() if name != "CLAUDECODE"}
    return _DEFAULT_ENV | env | _FORCED_ENV


def _settings(request: AgentRequest, scratch: Path) -> str:
    # The `env` of a user's settings wins over the process's, and these settings win over the user's.
    plugins = dict.fromkeys(installed_plugins(request), True)
    return json.dumps({"env": _FORCED_ENV, "enabledPlugins": plugins, "hooks": leash_hooks(scratch)})


def _thinking(written: Json) -> Any:
    if written is None:
        return None
    thinking = {"type": written} if isinstance(written, str) else dict(written)
    if thinking["type"] == "enabled":
        thinking.setdefault("budget_tokens", thinking.pop("budgetTokens", None) or _DEFAULT_THINKING_TOKENS)
    return thinking


def _hook(entry: Mapping[str, Json]) -> HookMatcher:
    async def respond(*_: object) -> Any:
        return entry["response"]

    return HookMatcher(matcher=entry.get("matcher"), hooks=[respond], timeout=entry.get("timeout"))


def _mcp_servers(request: AgentRequest) -> dict[str, Json]:
    return {
        name: {"type": "stdio" if "command" in server else "http"} | server
        for name, server in request.mcp_servers.items()
    }


def _set_system_prompt(options: ClaudeAgentOptions, request: AgentRequest, scratch: Path) -> None:
    # A verbatim prompt goes without the usual listing of skills, so the model is told of them here.
    skills = options.skills and f"Before you start, load these skills with the Skill tool: {', '.join(options.skills)}."
    parts = (request.system_prompt, request.system_context, skills)
    # With a snapshot, a continued session would keep the system prompt of the node that began it.
    options.system_prompt = {"type": "preset", "preset": "claude_code", "snapshot": False}
    if text := "\n\n".join(part for part in parts if part):
        flag = "system-prompt-file" if request.system_prompt else "append-system-prompt-file"
        options.extra_args[flag] = _write(scratch / "system.md", text)


def _set_tools(options: ClaudeAgentOptions, request: AgentRequest) -> None:
    """Claude Code refuses to bypass permissions for root, so it asks as usual and `_permission` answers."""
    options.permission_mode = "default"
    options.disallowed_tools = [*request.denied_tools, *_NEED_A_PERSON, *_REPORT_LATER]
    permitted = ["*"]
    if request.allowed_tools is not None:
        names = [entry.partition("(")[0] for entry in request.allowed_tools] + (["Skill"] if options.skills else [])
        options.tools = [name for name in dict.fromkeys(names) if not name.startswith("mcp__")]
        options.strict_mcp_config = not any(name.startswith("mcp__") for name in names)
        # A rule such as `Bash(git log:*)` is Claude Code's to match. What it leaves is refused below.
        options.allowed_tools = [entry for entry in request.allowed_tools if "(" in entry]
        whole = [entry for entry in request.allowed_tools if "(" not in entry]
        whole += [f"mcp__{server}" for server in request.mcp_servers]
        permitted = whole + [f"{name}__*" for name in whole if name.startswith("mcp__")]
    options.can_use_tool = _permission(permitted)


def _permission(permitted: list[str]) -> CanUseTool:
    async def decide(tool: str, *_: object) -> PermissionResultAllow | PermissionResultDeny:
        if tool == "SandboxNetworkAccess":
            return PermissionResultDeny(message="The sandbox does not allow this host.")
        if any(fnmatchcase(tool, pattern) for pattern in permitted):
            return PermissionResultAllow()
        return PermissionResultDeny(message="The workflow's allowed_tools does not permit this.")

    return decide


def _set_plugins(options: ClaudeAgentOptions, request: AgentRequest) -> None:
    installed = installed_plugins(request)
    folders = [_folder(request, entry) for entry in request.options.get("plugins", ()) if entry not in installed]
    options.plugins = [{"type": "local", "path": str(folder)} for folder in folders]


def _folder(request: AgentRequest, entry: str) -> Path:
    return Path(request.cwd, Path(entry).expanduser())


def _write(path: Path, text: str) -> str:
    path.write_text(text, encoding="utf-8")
    return str(path)
