"""The merged config, with every default filled in. A plan holds one, so this module imports nothing of wf."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

_EMPTY: Mapping[str, Any] = MappingProxyType({})


class Preset(NamedTuple):
    """What a tier or an alias stands for."""

    provider: str
    model: str
    effort: str | None = None


class Price(NamedTuple):
    """Dollars for a million tokens."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None


class QuotaPolicy(NamedTuple):
    """How an agent waits for a spent subscription. None leaves the dialect's default."""

    auto_resume: bool | None = None
    fallback_delay_ms: float | None = None
    max_attempts: int | None = None
    deadline_ms: float = 24 * 3_600_000


class Config(NamedTuple):
    default_provider: str | None = None
    assistants: Mapping[str, Mapping[str, Any]] = _EMPTY
    env: Mapping[str, str] = _EMPTY
    base_branch: str | None = None
    remote: str | None = None
    copy_files: tuple[str, ...] = ()
    init_submodules: bool = True
    worktree_path: str | None = None
    worktree_setup: str | None = None
    docs_dir: str = "docs/"
    tiers: Mapping[str, Preset] = _EMPTY
    aliases: Mapping[str, Preset] = _EMPTY
    commands_folder: str | None = None
    bundled_workflows: bool = True
    bundled_commands: bool = True
    notify: tuple[Mapping[str, Any], ...] = ()
    console_url: str | None = None
    provider_limits: Mapping[str, int] = _EMPTY
    resource_limits: Mapping[str, int] = _EMPTY
    prices: Mapping[str, Price] = _EMPTY
    quota: QuotaPolicy = QuotaPolicy()
    sandbox: tuple[bool | Mapping[str, Any], ...] = ()
    """As each config file wrote it, the weakest first."""
    container: bool = False
    """Archon's container was asked for, so every node is confined."""
    container_is_offline: bool = False
