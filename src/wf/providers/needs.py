"""What a provider keeps inside the sandbox: its own key and login, and the way to its model."""

import os
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wf.host.sandbox.agent_files import agent_paths, agent_settings
from wf.host.sandbox.places import expand
from wf.language.plan import Json
from wf.providers.declarations import acp_command, claude_clouds
from wf.providers.settings import text_list

Env = Mapping[str, str]

_VENDORS = {
    "ANTHROPIC": "api.anthropic.com",
    "OPENAI": "api.openai.com",
    "GEMINI": "generativelanguage.googleapis.com",
    "GOOGLE_GENERATIVE_AI": "generativelanguage.googleapis.com",
    "OPENROUTER": "openrouter.ai",
    "OPENCODE": "opencode.ai",
    "MISTRAL": "api.mistral.ai",
    "GROQ": "api.groq.com",
    "XAI": "api.x.ai",
    "DEEPSEEK": "api.deepseek.com",
    "CEREBRAS": "api.cerebras.ai",
    "DASHSCOPE": "dashscope.aliyuncs.com",
}
_ANTHROPIC_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL")
_MODEL_SETTINGS = ("$XDG_CONFIG_HOME/opencode/opencode.json", "~/.pi/agent/models.json")
_BASE_URL = re.compile(r'"baseURL"\s*:\s*"(https?://[^"{$]+)"', re.IGNORECASE)


class Needs(NamedTuple):
    keys: Sequence[str] = ()
    """Names of secret variables."""
    paths: Sequence[str] = ()
    """Where it keeps its login and sessions."""
    urls: Sequence[str] = ()
    settings: Sequence[str] = ()
    """Those of its files that decide what it runs and gets next time."""
    is_confined_itself: bool = True
    """False if wf talks to the model, and only the tools are inside. They then get none of the keys."""


_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": Needs(
        ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK"),
        ("~/.aws", "$AWS_SHARED_CREDENTIALS_FILE", "$AWS_WEB_IDENTITY_TOKEN_FILE"),
        ("https://*.amazonaws.com",),
        ("~/.aws/config", "~/.aws/cli/alias"),
    ),
    "CLAUDE_CODE_USE_VERTEX": Needs(
        ("GOOGLE_APPLICATION_CREDENTIALS",),
        ("$XDG_CONFIG_HOME/gcloud", "$CLOUDSDK_CONFIG", "$GOOGLE_APPLICATION_CREDENTIALS"),
        ("https://*.googleapis.com",),
        ("$XDG_CONFIG_HOME/gcloud/configurations", "$CLOUDSDK_CONFIG/configurations"),
    ),
    "CLAUDE_CODE_USE_FOUNDRY": Needs(
        ("ANTHROPIC_FOUNDRY_API_KEY",),
        ("~/.azure",),
        ("https://*.azure.com", "https://login.microsoftonline.com"),
        ("~/.azure/config", "~/.azure/cliextensions"),
    ),
}


def needs_of(provider: str, settings: Mapping[str, Json], env: Env) -> Needs:
    """Raises ProviderError for a bad setting."""
    if provider == "anthropic":
        return Needs(_ANTHROPIC_KEYS, is_confined_itself=False)
    program = _known_program(provider, settings)
    needs = _PROGRAMS.get(program, _any_vendor)(env)
    keys, paths = [*needs.keys, *text_list(settings, "secrets")], [*agent_paths(program, env), *needs.paths]
    if not program:
        prefix = re.sub(r"\W", "_", provider.upper()) + "_"
        keys += [name for name in env if name.startswith(prefix)]
    return needs._replace(keys=keys, paths=paths, settings=[*agent_settings(program, env), *needs.settings])


def _known_program(provider: str, settings: Mapping[str, Json]) -> str:
    """Also behind an adapter such as `codex-acp`. Empty for any other."""
    words = [provider]
    with suppress(ValueError, IndexError):
        words.append(os.path.basename(acp_command(provider, settings)[0]).partition("-")[0])
    return next((word for word in words if word in _PROGRAMS), "")


def _claude(env: Env) -> Needs:
    clouds = [_CLOUDS[variable] for variable in claude_clouds(env)]
    model = env.get("ANTHROPIC_BASE_URL", "").strip()
    return Needs(
        [*_ANTHROPIC_KEYS, "CLAUDE_CODE_OAUTH_TOKEN", *(key for cloud in clouds for key in cloud.keys)],
        [path for cloud in clouds for path in expand(cloud.paths, env) if os.path.exists(path)],
        [*([model] if model else _https("api.anthropic.com", "platform.claude.com"))]
        + [url for cloud in clouds for url in cloud.urls],
        [path for cloud in clouds for path in expand(cloud.settings, env)],
    )


def _codex(env: Env) -> Needs:
    file = f"{agent_paths('codex', env)[-1]}/config.toml"
    keys, urls = ["OPENAI_API_KEY", "CODEX_API_KEY"], _https("api.openai.com", "chatgpt.com", "auth.openai.com")
    # Codex itself says what is wrong with its config.
    with suppress(OSError, ValueError, KeyError, AttributeError, TypeError):
        config = tomllib.loads(Path(file).read_text("utf-8-sig"))
        config |= config.get("profiles", {}).get(config.get("profile"), {})
        urls += _given(config.get("openai_base_url"), env.get("OPENAI_BASE_URL"))
        own = config["model_providers"][config["model_provider"]]
        if not own.get("requires_openai_auth"):
            keys, urls = [], []
        keys += _given(own.get("env_key"), *own.get("env_http_headers", {}).values())
        urls += _given(own.get("base_url"))
    return Needs(keys, urls=urls)


def _gemini(env: Env) -> Needs:
    hosts = (f"{name}.googleapis.com" for name in ("generativelanguage", "cloudcode-pa", "oauth2"))
    return Needs(
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        urls=_given(env.get("GOOGLE_GEMINI_BASE_URL")) or _https(*hosts),
    )


def _copilot(env: Env) -> Needs:
    return Needs(
        ("COPILOT_GITHUB_TOKEN", "COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN"),
        urls=_given(env.get("COPILOT_PROVIDER_BASE_URL")) or _https("*.githubcopilot.com", "api.github.com"),
    )


def _any_vendor(env: Env) -> Needs:
    """A program that works with many vendors reaches those that it is pointed at or has a key for, or else any."""
    texts = [env.get("OPENCODE_CONFIG_CONTENT", "")]
    for path in filter(os.path.isfile, expand(_MODEL_SETTINGS, env)):
        with suppress(OSError):
            texts.append(Path(path).read_text(errors="replace"))
    urls = [url for text in texts for url in _BASE_URL.findall(text)]
    for vendor, host in _VENDORS.items():
        urls += _given(env.get(f"{vendor}_BASE_URL")) or (_https(host) if env.get(f"{vendor}_API_KEY") else [])
    keys = [*_ANTHROPIC_KEYS, *(f"{vendor}_API_KEY" for vendor in _VENDORS)]
    return Needs(keys, urls=urls or _https(*_VENDORS.values()))


_PROGRAMS: Mapping[str, Callable[[Env], Needs]] = {
    "claude": _claude,
    "codex": _codex,
    "gemini": _gemini,
    "copilot": _copilot,
    **dict.fromkeys(("opencode", "pi", "qwen"), _any_vendor),
}


def _given(*values: object) -> list[str]:
    return [value.strip() for value in values if isinstance(value, str) and value.strip()]


def _https(*hosts: str) -> list[str]:
    return [f"https://{host}" for host in hosts]
