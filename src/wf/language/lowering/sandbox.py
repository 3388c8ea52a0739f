"""Resolves `sandbox` and `secrets` for a node, from the config, its file, the groups around it and itself.

The nearest setting says whether it is confined and which hosts it reaches. Paths and secrets add up.
"""

from collections.abc import Mapping

from wf.language.lowering.scopes import Site
from wf.language.plan import Json, Sandbox


def agent_sandbox(site: Site) -> Sandbox | None:
    written = _settings(site)
    is_on = _is_on(written[-1]) if written else site.scope.file.dialect == "wf"
    return _combined(written) if is_on else None


def step_sandbox(site: Site) -> Sandbox | None:
    """A step is the author's code, so only its own key confines it."""
    return _combined(_settings(site)) if _is_on(site.draft.keys.get("sandbox", False)) else None


def listed_secrets(site: Site) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for names in _written(site, "secrets") for name in names))


def _written(site: Site, key: str) -> list[Json]:
    """The outermost first."""
    owners = [site.scope.file.keys, *reversed([each.draft.keys for each in site.outwards()])]
    return [keys[key] for keys in owners if key in keys]


def _settings(site: Site) -> list[Json]:
    return [*site.scope.unit.models.config.sandbox, *_written(site, "sandbox")]


def _is_on(setting: Json) -> bool:
    return bool(setting.get("enabled", True) if isinstance(setting, Mapping) else setting)


def _combined(written: list[Json]) -> Sandbox:
    combined: dict[str, dict[str, tuple[str, ...]]] = {}
    for setting in (each for each in written if isinstance(each, Mapping)):
        for key, paths in setting.get("filesystem", {}).items():
            filesystem = combined.setdefault("filesystem", {})
            filesystem[key] = (*filesystem.get(key, ()), *paths)
        if "allowedDomains" in setting.get("network", {}):
            combined["network"] = {"allowedDomains": tuple(setting["network"]["allowedDomains"])}
    return combined
