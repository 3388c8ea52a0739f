"""Resolves `sandbox` and `secrets` for a node, from the config, its file, the groups around it and itself.

The nearest setting says whether it is confined and which hosts it reaches. Paths and secrets add up.
Where Archon's container is asked for, every node is confined, and no setting opts out.
"""

from collections.abc import Mapping

from wf.language.lowering.scopes import Scope, Site
from wf.language.plan import Json, Sandbox


def agent_sandbox(site: Site) -> Sandbox | None:
    written = _settings(site)
    is_on = _is_on(written[-1]) if written else site.scope.file.dialect == "wf"
    return _sandbox(site, is_on)


def step_sandbox(site: Site) -> Sandbox | None:
    """A step is the author's code, so only its own key confines it."""
    return _sandbox(site, _is_on(site.draft.keys.get("sandbox", False)))


def _sandbox(site: Site, is_on: bool) -> Sandbox | None:
    config = site.scope.unit.models.config
    if not config.container:
        return _combined(_settings(site)) if is_on else None
    if "cleanup" in site.draft.keys:
        site.report.refuse_new(site.draft.where.key("cleanup"), *_unconfinable("cleanup"))
    closed = [{"network": {"allowedDomains": ()}}] if config.container_is_offline else []
    return _combined([*_settings(site), *closed])


def report_container(scope: Scope) -> None:
    """Say what takes the container's place, and what that does not give."""
    file, config = scope.file, scope.unit.models.config
    where = file.where.key("container" if "container" in file.keys else "nodes")
    message = (
        "`container.enabled` is set, and wf runs no containers: every agent and step runs in the sandbox instead, "
        "with this machine's programs, and writes to the checkout with no approval"
    )
    file.report.warning(where, "container_as_sandbox", message, "`wf doctor` says what the sandbox lacks here")
    if file.keys.get("worktree", {}).get("setup", config.worktree_setup):
        file.report.refuse_new(where, *_unconfinable("worktree.setup"))


def _unconfinable(key: str) -> tuple[str, str, str]:
    message = f"`container.enabled` is set, but `{key}` would run outside the sandbox"
    return "unconfinable", message, "make it a step of its own"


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
