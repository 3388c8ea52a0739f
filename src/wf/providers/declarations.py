"""What the coding agents can do, and whether they are installed. Nothing here imports an SDK."""

import os
import shlex
import shutil
from collections.abc import Mapping
from importlib.util import find_spec
from typing import NamedTuple

from wf.errors import install_command
from wf.language.capabilities import Capabilities
from wf.language.plan import Json
from wf.providers.readiness import Readiness

CLAUDE = Capabilities(
    reports_tokens=True,
    reports_cost=True,
    reports_stop_reason=True,
    reports_turns=True,
    reports_model=True,
    resumes=True,
    forks=True,
    continues=True,
    steers=True,
    stops_between_requests=True,
    structured_output="native",
    options=frozenset(
        {"allowed_tools", "denied_tools", "max_turns", "systemPrompt", "effort", "thinking", "fallbackModel", "betas"}
        | {"maxBudgetUsd", "mcp", "hooks", "skills", "agents", "plugins", "settingSources"}
    ),
    efforts=("low", "medium", "high", "xhigh", "max"),
    models={"small": "haiku", "medium": "sonnet", "large": "opus"},
    confines=True,
)

CODEX = Capabilities(
    reports_tokens=True,
    reports_cost=False,
    reports_stop_reason=False,
    reports_turns=False,
    reports_model=False,
    resumes=True,
    forks=True,
    continues=True,
    steers=True,
    stops_between_requests=True,
    structured_output="strict",
    options=frozenset({"systemPrompt", "effort", "mcp", "webSearchMode"}),
    efforts=("low", "medium", "high", "xhigh", "max", "ultra"),
    models={"small": "gpt-6-luna", "medium": "gpt-6.1-sol", "large": "gpt-6-astra"},
    confines=True,
)

# The protocol leaves tokens and cost to the agent, and has no tool lists.
ACP = Capabilities(
    reports_stop_reason=True,
    reports_turns=False,
    reports_model=False,
    resumes=True,
    continues=True,
    stops_between_requests=True,
    options=frozenset({"systemPrompt", "effort", "mcp"}),
    efforts=("minimal", "low", "medium", "high", "xhigh", "max"),
    confines=True,
)


class Preset(NamedTuple):
    """An agent that speaks the Agent Client Protocol. `programs` are what it needs besides its command."""

    command: tuple[str, ...]
    install: str
    capabilities: Capabilities
    programs: tuple[str, ...] = ()


TOOL_LISTS = frozenset({"allowed_tools", "denied_tools"})

ACP_PRESETS: Mapping[str, Preset] = {
    "opencode": Preset(
        ("opencode", "acp"),
        "npm install -g opencode-ai",
        ACP._replace(reports_tokens=True, reports_cost=True, forks=True, options=ACP.options | TOOL_LISTS),
    ),
    "gemini": Preset(
        ("gemini", "--acp"),
        "npm install -g @google/gemini-cli",
        ACP._replace(reports_tokens=True, reports_cost=False, options=ACP.options - {"effort"}, efforts=()),
    ),
    "copilot": Preset(
        ("copilot", "--acp"),
        "npm install -g @github/copilot",
        ACP._replace(reports_tokens=True, reports_cost=False, options=ACP.options | TOOL_LISTS),
    ),
    "pi": Preset(
        ("pi-acp",),
        "npm install -g @earendil-works/pi-coding-agent pi-acp",
        ACP._replace(
            reports_tokens=True,
            reports_cost=True,
            reports_model=True,
            forks=True,
            options=(ACP.options - {"mcp"}) | TOOL_LISTS | {"pi", "thinking"},
        ),
        programs=("pi",),
    ),
}

_SDKS = {
    "claude": ("claude_agent_sdk", "claude-agent-sdk"),
    "codex": ("openai_codex", "openai-codex"),
    "acp": ("acp", "agent-client-protocol"),
}
"""By extra: the module, and the package that holds it."""


_CLAUDE_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": "Amazon Bedrock",
    "CLAUDE_CODE_USE_VERTEX": "Google Vertex AI",
    "CLAUDE_CODE_USE_FOUNDRY": "Microsoft Foundry",
}


def claude_clouds(env: Mapping[str, str]) -> list[str]:
    """The variables that are set to send Claude Code to a cloud."""
    return [name for name in _CLAUDE_CLOUDS if env.get(name, "").strip().lower() in ("1", "true", "yes", "on")]


def claude_billing(env: Mapping[str, str]) -> str:
    """Who pays for Claude Code in this environment, to follow "bills". Any key wins over a subscription's login."""
    if clouds := claude_clouds(env):
        return f"your {_CLAUDE_CLOUDS[clouds[0]]} account"
    for variable in ("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"):
        if env.get(variable, "").strip():
            return f"the key in {variable}, not your login"
    return "your login"


def acp_command(name: str, settings: Mapping[str, Json]) -> tuple[str, ...]:
    """`assistants.<name>.command`, as a list or a line of shell words; else the preset's command."""
    written = settings.get("command")
    if not written:
        return ACP_PRESETS[name].command if name in ACP_PRESETS else ()
    words = shlex.split(written) if isinstance(written, str) else written
    if not (words and isinstance(words, list | tuple)):
        raise ValueError("it must be a command line, or a list")
    program, *arguments = map(str, words)
    return (os.path.expanduser(program), *arguments)


def external_readiness(name: str, settings: Mapping[str, Json], env: Mapping[str, str]) -> Readiness:
    """Whether the back end is installed. Its login is its own affair: a missing one fails the first call as `auth`."""
    extra = name if name in ("claude", "codex") else "acp"
    module, package = _SDKS[extra]
    if find_spec(module) is None:
        return Readiness(False, f"the `{extra}` extra is not installed", install_command(_with_bounds(package)))
    if extra != "acp":
        account = f"it bills {claude_billing(env)}" if extra == "claude" else "it uses your own login"
        return Readiness(True, f"the `{extra}` extra is installed; {account}", None)
    return _agent_readiness(name, settings, env.get("PATH"))


def _with_bounds(package: str) -> str:
    """The package as wf's extra requires it. Its bare name would install a release that may break wf."""
    from importlib.metadata import requires

    requirements = (line.partition(";")[0].strip() for line in requires("wf-runner") or ())
    return next((each for each in requirements if each.startswith(package)), package)


def _agent_readiness(name: str, settings: Mapping[str, Json], path: str | None) -> Readiness:
    preset = None if settings.get("command") else ACP_PRESETS.get(name)
    fix = preset.install if preset else f"set assistants.{name}.command in config.yaml to an installed ACP agent"
    try:
        command = acp_command(name, settings)
    except ValueError as error:
        return Readiness(False, f"assistants.{name}.command cannot be split into words: {error}", fix)
    if not command:
        return Readiness(False, f"assistants.{name}.command is not set", fix)
    for program in (command[0], *(preset.programs if preset else ())):
        if shutil.which(program, path=path) is None:
            return Readiness(False, f"`{program}` is not on PATH", fix)
    return Readiness(True, f"runs `{shlex.join(command)}`", None)
