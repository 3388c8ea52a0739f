"""Which providers exist, what they can do, and how to load one. Only `load` imports a back end's SDK."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from types import MappingProxyType
from typing import Any, cast

from wf.errors import RefusedError, install_command
from wf.language.capabilities import Capabilities
from wf.providers.declarations import ACP, ACP_PRESETS, CLAUDE, CODEX, external_readiness
from wf.providers.prices import price_list
from wf.providers.protocol import Provider
from wf.providers.readiness import Readiness

ENTRY_POINT_GROUP = "wf.providers"

_CURRENT_MODELS = (
    ("small", "haiku", "claude-haiku-5-5"),
    ("medium", "sonnet", "claude-sonnet-5-6"),
    ("large", "opus", "claude-opus-5-6"),
)

ANTHROPIC = Capabilities(
    reports_tokens=True,
    reports_cost=False,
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
        {
            "allowed_tools",
            "betas",
            "denied_tools",
            "effort",
            "fallbackModel",
            "max_turns",
            "mcp",
            "settingSources",
            "systemPrompt",
            "thinking",
        }
    ),
    efforts=("low", "medium", "high", "xhigh", "max"),
    models=MappingProxyType({name: model for tier, family, model in _CURRENT_MODELS for name in (tier, family)}),
    default_tier="medium",
    confines=True,
)

_OWN_MODULE = {"anthropic": ANTHROPIC, "claude": CLAUDE, "codex": CODEX}

BUILT_IN: Mapping[str, Capabilities] = MappingProxyType(
    _OWN_MODULE | {name: preset.capabilities for name, preset in ACP_PRESETS.items()}
)
"""Every provider that needs no configuration, the ACP presets included."""


def capabilities(name: str, settings: Mapping[str, object]) -> Capabilities | None:
    """None if there is no such provider."""
    if name in BUILT_IN:
        return BUILT_IN[name]
    if settings.get("command"):
        return ACP
    plugin = _plugin(name)
    return None if plugin is None else cast(Capabilities, plugin.capabilities)


def readiness(name: str, settings: Mapping[str, object], env: Mapping[str, str]) -> Readiness:
    if name == "anthropic":
        return _anthropic_readiness(env)
    if name in BUILT_IN or settings.get("command"):
        return external_readiness(name, settings, env)
    try:
        plugin = _plugin(name)
    except RefusedError as error:
        return Readiness(False, error.message)
    if plugin is None:
        return Readiness(False, _unknown(name))
    if hasattr(plugin, "readiness"):
        return cast(Readiness, plugin.readiness(settings, env))
    return Readiness(True, "added by an installed package")


def load(name: str, settings: Mapping[str, object]) -> Provider:
    """Blocks for a second or two the first time, while the SDK is imported."""
    if name in BUILT_IN or settings.get("command"):
        try:
            return cast(Provider, import_module(f"wf.providers.{name if name in _OWN_MODULE else 'acp'}"))
        except ImportError as error:
            raise RefusedError(
                "missing_provider", f"provider '{name}' cannot be loaded: {error}. `wf doctor` says how to install it"
            ) from error
    plugin = _plugin(name)
    if plugin is None:
        raise RefusedError("unknown_provider", _unknown(name))
    return cast(Provider, plugin)


def load_ahead(names: Iterable[str]) -> None:
    """In the order in which a node loads them, so that it waits behind this and the two never import side by side.

    Whatever goes wrong is said by the node that needs the provider, if the run gets that far.
    """
    price_list()
    for name in names:
        with suppress(RefusedError):
            load(name, {})


def added_names() -> list[str]:
    """The providers that installed packages add."""
    from importlib.metadata import entry_points

    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def _anthropic_readiness(env: Mapping[str, str]) -> Readiness:
    if find_spec("anthropic") is None:
        return Readiness(False, "the anthropic package is not installed", install_command("anthropic"))
    for variable in ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"):
        if env.get(variable, "").strip():
            return Readiness(True, f"{variable} is set")
    return Readiness(False, "ANTHROPIC_API_KEY is not set", "export ANTHROPIC_API_KEY=your-key")


def _plugin(name: str) -> Any:
    # Reading every installed package's metadata is slow, so only names that are otherwise unknown get this far.
    from importlib.metadata import entry_points

    entry = next(iter(entry_points(group=ENTRY_POINT_GROUP, name=name)), None)
    if entry is None:
        return None
    subject = f"provider '{name}' ({entry.value})"
    try:
        plugin = entry.load()
    except Exception as error:
        raise RefusedError("broken_provider", f"{subject} failed to load: {type(error).__name__}: {error}") from error
    if not (isinstance(getattr(plugin, "capabilities", None), Capabilities) and hasattr(plugin, "call")):
        raise RefusedError("broken_provider", f"{subject} must have `capabilities` (a Capabilities) and `call`")
    return plugin


def _unknown(name: str) -> str:
    return f"there is no provider '{name}': use one of {', '.join(BUILT_IN)}, or set assistants.{name}.command"
