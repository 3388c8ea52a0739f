"""Which provider and model a node asks for, and whether that provider can do what the node wants."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from wf.errors import WfError
from wf.language.capabilities import Capabilities
from wf.language.diagnostics import closest
from wf.language.documents import Where
from wf.language.lowering.references import check_input
from wf.language.lowering.schemas import strictness_problem
from wf.language.lowering.scopes import Scope, Site
from wf.language.parsing.references import whole_reference
from wf.language.plan import NOTHING, AgentSettings, InputRef, Json, ModelChoice

_WELL_KNOWN = ("anthropic", "claude", "codex", "opencode", "gemini", "copilot", "pi")
_TOOLS = (
    "Agent", "Bash", "Edit", "Glob", "Grep", "MultiEdit", "NotebookEdit", "Read", "Skill", "Task", "TodoWrite",
    "WebFetch", "WebSearch", "Write",
)  # fmt: skip
_OWN_KEYS = ("allowed_tools", "denied_tools", "max_turns", "systemPrompt", "mcp", "effort")


class Backend(NamedTuple):
    name: str
    capabilities: Capabilities


def file_defaults(scope: Scope) -> ModelChoice:
    keys, site, overrides = scope.file.keys, Site(scope, None), scope.unit.overrides
    provider, model = _written(site, {**keys, **{k: v for k, v in overrides._asdict().items() if v}}, scope.file.where)
    effort = keys.get("effort") or keys.get("modelReasoningEffort")
    return ModelChoice(workflow_provider=provider, workflow_model=model, workflow_effort=effort)


def group_defaults(site: Site) -> ModelChoice:
    """A group's `provider` and `model` stand in for the workflow's inside its body."""
    outer = site.scope.defaults
    provider, model = _written(site, site.draft.keys, site.draft.where)
    if provider and not model:
        inherited = backend_of(site.scope, outer)
        model = outer.workflow_model if inherited and inherited.name == provider else None
    return outer._replace(
        workflow_provider=provider or outer.workflow_provider,
        workflow_model=model if provider else model or outer.workflow_model,
    )


def node_choice(site: Site, keys: Mapping[str, Json]) -> ModelChoice:
    provider, model = _written(site, keys, site.draft.where)
    return site.scope.defaults._replace(provider=provider, model=model, effort=keys.get("effort"))


def fallback_choices(site: Site, keys: Mapping[str, Json], first: ModelChoice) -> tuple[ModelChoice, ...]:
    """The node's `fallback`, or else its file's."""
    file = site.scope.file
    written, where = (keys, site.draft.where) if "fallback" in keys else (file.keys, file.where)
    choices = []
    for index, entry in enumerate(written.get("fallback", ())):
        place = where.at("fallback", index)
        if not entry:
            site.report.error(place, "invalid_value", "this fallback names nothing", "give a `provider` or a `model`")
        provider, model = _written(site, {"model": entry} if isinstance(entry, str) else entry, place)
        choices.append(first._replace(provider=provider or first.provider, model=model))
    return tuple(choices)


def _written(
    site: Site, keys: Mapping[str, Json], where: Where
) -> tuple[str | InputRef | None, str | tuple[str, ...] | InputRef | None]:
    provider = _name_or_input(site, keys["provider"], where.at("provider")) if "provider" in keys else None
    if isinstance(provider, str):
        _check_provider(site, provider, where.at("provider"))
    if "model" not in keys:
        return provider, None
    written, place = keys["model"], where.at("model")
    model = tuple(written) if isinstance(written, list) else _name_or_input(site, written, place)
    if not isinstance(model, InputRef):
        _check_model(site, [model] if isinstance(model, str) else list(model), provider, place)
    return provider, model


def _name_or_input(site: Site, written: str, where: Where) -> str | InputRef:
    name = written.strip()
    if isinstance(ref := whole_reference(name), InputRef):
        check_input(site, ref.name, where)
        return ref
    if name.startswith("$"):
        message = f"`{name}` stays as written: the only reference allowed here is one whole `$INPUTS.name`"
        site.report.strict(where, "unreplaced", message, "pass it as an input")
    return name


def _check_provider(site: Site, name: str, where: Where) -> None:
    models = site.scope.unit.models
    try:
        models.capabilities(name)
    except WfError as error:
        known = [*_WELL_KNOWN, *models.config.assistants]
        otherwise = f"use one of {', '.join(_WELL_KNOWN)}, or set assistants.{name}.command in config.yaml"
        site.report.error(where, error.code, error.message, site.report.suggest(name, set(known) - {name}, otherwise))


def _check_model(site: Site, names: list[str], provider: str | InputRef | None, where: Where) -> None:
    config = site.scope.unit.models.config
    name = next((name for name in names if name in config.aliases), names[-1])
    if name.startswith("@") and name not in config.aliases:
        fix = site.report.suggest(name, config.aliases, f"define it under `aliases`, or write ['{name}', medium]")
        site.report.error(where, "unknown_alias", f"the alias `{name}` is not defined in config.yaml", fix)
    if stray := next((name for name in names[:-1] if not name.startswith("@")), None):
        message = f"only the last entry of a model list is a tier or a model, so `{stray}` is never used"
        site.report.strict(
            where, "invalid_value", message, "list `@aliases` first; for a second model use `fallbackModel`"
        )
    preset = config.aliases.get(name) or config.tiers.get(name)
    if preset and isinstance(provider, str) and preset.provider != provider:
        message = f"`{name}` runs on `{preset.provider}` by config.yaml, which beats `provider: {provider}`"
        site.report.warning(where, "provider_conflict", message, "remove `provider`, or name a model of that provider")


def backend_of(scope: Scope, choice: ModelChoice) -> Backend | None:
    """None if an input decides it, or if it does not resolve."""
    if any(isinstance(part, InputRef) for part in choice):
        return None
    models = scope.unit.models
    try:
        name = models.resolve(choice, lambda _: None).provider
        return Backend(name, models.capabilities(name))
    except WfError:
        return None


def check_support(site: Site, keys: Mapping[str, Json], settings: AgentSettings) -> Backend | None:
    """Report the node's own keys that its provider would ignore. Inherited ones may be meant for other nodes."""
    backend = backend_of(site.scope, settings.model)
    if backend is None:
        _check_configured_provider(site, settings.model)
        return None
    name, capabilities = backend
    where = site.draft.where
    for key in (*_OWN_KEYS, *settings.options):
        if key not in keys or key in capabilities.options or (key in ("skills", "plugins") and not keys[key]):
            continue
        if key in ("skills", "plugins") or (key == "mcp" and settings.mcp and not settings.mcp.optional):
            message = f"the provider `{name}` cannot load `{key}`"
            site.report.strict(where.key(key), "unsupported_option", message, "remove it, or use `provider: claude`")
        elif key != "mcp":
            message = f"the provider `{name}` ignores `{key}`"
            site.report.warning(where.key(key), "ignored_option", message, "remove it, or use another provider")
    if capabilities.structured_output == "strict" and (problem := strictness_problem(keys.get("output_format"))):
        message = f"the provider `{name}` refuses this schema: {problem}"
        fix = "give every object `properties`, and list them all in `required`"
        site.report.strict(where.key("output_format"), "invalid_schema", message, fix)
    if name in ("anthropic", "claude"):
        _check_tools(site, keys)
    return backend


def _check_configured_provider(site: Site, choice: ModelChoice) -> None:
    """A provider that the workflow wrote has been reported at its own line. One from the config has none here."""
    if any(isinstance(part, InputRef) for part in choice):
        return
    models = site.scope.unit.models
    try:
        models.resolve(choice, lambda _: None)
    except WfError as error:
        written = (name for name in (choice.provider, choice.workflow_provider) if isinstance(name, str))
        if error.code == "unknown_provider" and all(models.lookup(name, NOTHING) for name in written):
            site.report.error(site.draft.where, error.code, error.message, "correct the provider in config.yaml")


def _check_tools(site: Site, keys: Mapping[str, Json]) -> None:
    for key in ("allowed_tools", "denied_tools"):
        for index, written in enumerate(keys.get(key, ())):
            tool = written.partition("(")[0].strip()
            if "," in tool or re.search(r"\)\s*,\s*[A-Z]", written):
                message = f"`{written}` is one entry, so it names no tool"
                site.report.strict(site.at(key, index), "unknown_tool", message, "give each tool an entry of its own")
            elif tool not in _TOOLS and not tool.startswith("mcp__") and (meant := closest(tool, _TOOLS, cutoff=0.75)):
                message = f"there is no tool `{tool}`"
                site.report.warning(site.at(key, index), "unknown_tool", message, f"did you mean `{meant}`?")
