"""Lowers agent nodes, and the prompts and settings that loops and gates share with them."""

from __future__ import annotations

from collections.abc import Mapping

from wf.language.capabilities import EFFORTS
from wf.language.documents import Document, UnreadableError, Where
from wf.language.durations import parse_duration
from wf.language.loading import decode, report_unreadable
from wf.language.lowering.providers import Backend, backend_of, check_support, fallback_choices, node_choice
from wf.language.lowering.references import require_upstream
from wf.language.lowering.scopes import Site
from wf.language.lowering.texts import lower_template, lower_text
from wf.language.plan import NOTHING, Agent, AgentSettings, Json, McpConfig, Template, Text
from wf.language.reading.files import lookup_problem

_INHERITED_OPTIONS = ("thinking", "fallbackModel", "betas", "webSearchMode")
_OWN_OPTIONS = ("maxBudgetUsd", "settingSources", "skills", "plugins", "agents", "hooks", "pi")
_SESSION_KINDS = ("prompt", "command", "loop")


def lower_agent(site: Site) -> Agent:
    keys = site.draft.keys
    prompt, command = lower_prompt(site, keys, site.draft.where)
    settings, backend = lower_settings(site, keys)
    context = keys.get("context", "auto")
    persists = bool(keys.get("persist_session", site.scope.file.keys.get("persist_sessions"))) and context != "fresh"
    if persists and (site.scope.group or "fan_out" in keys):
        persists = False
        if "persist_session" in keys:
            message = "`persist_session` has no effect in a loop's body or a fan-out"
            site.report.warning(site.draft.where.key("persist_session"), "ignored_key", message, "remove it")
    if persists and backend and not backend.capabilities.resumes:
        message = f"the provider `{backend.name}` cannot continue a session"
        site.report.error(site.at("persist_session"), "unsupported_option", message, "set `persist_session: false`")
    if isinstance(context, dict):
        return Agent(prompt, command, settings, "auto", _resumed(site, context["resume"].strip(), backend), persists)
    return Agent(prompt, command, settings, context, None, persists)


def _resumed(site: Site, name: str, backend: Backend | None) -> str | None:
    where, report = site.at("context", "resume"), site.report
    if (owner := site.owner_of(name)) is None:
        fix = report.suggest(name, site.scope.graph.nodes, "name an upstream agent or loop node")
        report.error(where, "unknown_node", f"there is no node `{name}` to resume", fix)
        return None
    require_upstream(owner, name, where, always=True)
    named = owner.scope.graph.nodes[name]
    plan_id, source = owner.scope.result_of(named)
    if source.kind and (source.kind not in _SESSION_KINDS or "fan_out" in source.keys):
        report.error(where, "invalid_resume", f"`{name}` has no session to resume", "name an agent or loop node")
    elif backend and not backend.capabilities.forks:
        message = f"the provider `{backend.name}` cannot fork a session"
        report.error(where, "invalid_resume", message, f"put `${name}.output` in the prompt instead")
    elif backend and source is named and source.kind:
        source_site = Site(owner.scope, source, frozenset(source.keys.get("with", ())))
        theirs = backend_of(owner.scope, node_choice(source_site, source.keys))
        if theirs and theirs.name != backend.name:
            message = f"`{name}` runs on `{theirs.name}`, so `{backend.name}` cannot resume its session"
            report.error(where, "invalid_resume", message, "use one provider for both")
    return plan_id


def lower_prompt(site: Site, keys: Mapping[str, Json], where: Where) -> tuple[Text, str | None]:
    """The text of `prompt` or `command`, with the command's name."""
    if name := keys.get("command", "").strip():
        document = _read_command(site, name, where.at("command"))
        if document is None:
            return Template(()), name
        return lower_text(site, document.text, Where(document), "prompt", "unchecked"), name
    return lower_text(site, keys.get("prompt", ""), where.at("prompt"), "prompt"), None


def _read_command(site: Site, name: str, where: Where) -> Document | None:
    unit, origin, report = site.scope.unit, site.scope.file.path, site.report
    if name.startswith(".") or any(part in name for part in ("/", "\\", "..", "\n")):
        fix = "name a file in `commands/`, without its folder or `.md`; for a shell command use `bash:`"
        report.error(where, "invalid_value", f"`{name[:80]}` cannot be a command's name", fix)
        return None
    found = unit.library.find("command", name, origin)
    if not found:
        code, message, fix = lookup_problem(unit.library, "command", name, found, origin, report)
        report.error(
            where,
            code,
            message,
            "`command` names a prompt file; for a shell command use `bash:`" if " " in name else fix,
        )
        return None
    path = found[0]
    if path not in unit.commands:
        try:
            unit.commands[path] = Document(path, decode(unit.library.read(path)))
        except UnreadableError as error:
            report_unreadable(report, path, error)
            unit.commands[path] = None
    document = unit.commands[path]
    if document and (not document.text or document.text.isspace()):
        report.error(where, "empty_command", f"the command `{name}` is empty", f"write the prompt in {path}")
    return document


def lower_settings(site: Site, keys: Mapping[str, Json]) -> tuple[AgentSettings, Backend | None]:
    inherited = site.scope.file.keys
    options = {key: inherited[key] for key in _INHERITED_OPTIONS if key in inherited}
    options.update({key: keys[key] for key in (*_INHERITED_OPTIONS, *_OWN_OPTIONS) if key in keys})
    if "agents" in options:
        options["agents"] = {name: _subagent(site, name, each) for name, each in options["agents"].items()}
    system = keys.get("systemPrompt")
    settings = AgentSettings(
        model=node_choice(site, keys),
        allowed_tools=tuple(keys["allowed_tools"]) if "allowed_tools" in keys else None,
        denied_tools=tuple(keys.get("denied_tools", ())),
        idle_timeout_ms=parse_duration(keys.get("idle_timeout", AgentSettings._field_defaults["idle_timeout_ms"])),
        max_turns=keys.get("max_turns"),
        system_prompt=lower_text(site, system, site.at("systemPrompt"), "prompt") if system else None,
        mcp=_mcp(site, keys["mcp"]) if "mcp" in keys else None,
        options=options or NOTHING,
    )
    settings = settings._replace(fallback=fallback_choices(site, keys, settings.model))
    for choice in settings.fallback:
        check_support(site, keys, settings._replace(model=choice))
    backend = check_support(site, keys, settings)
    return _without_foreign_level(site, keys, settings, backend), backend


def _without_foreign_level(
    site: Site, keys: Mapping[str, Json], settings: AgentSettings, backend: Backend | None
) -> AgentSettings:
    """Only Pi takes a level under `thinking`. An inherited one may be meant for other nodes, and is not reported."""
    level = settings.options.get("thinking")
    if level not in ("off", *EFFORTS) or backend is None or backend.name == "pi":
        return settings
    if "thinking" in keys and "thinking" in backend.capabilities.options:
        message = f"`thinking: {level}` is for `pi`, not `{backend.name}`"
        site.report.strict(site.at("thinking"), "invalid_value", message, "use `effort`, or `thinking: disabled`")
    return settings._replace(options={key: value for key, value in settings.options.items() if key != "thinking"})


def _subagent(site: Site, name: str, keys: Mapping[str, Json]) -> dict[str, Json]:
    texts = (key for key in ("description", "prompt") if key in keys)
    return {**keys, **{key: lower_template(site, keys[key], site.at("agents", name, key)) for key in texts}}


def _mcp(site: Site, written: Json) -> McpConfig:
    mcp = McpConfig(written) if isinstance(written, str) else McpConfig(written["path"], written.get("optional", False))
    library = site.scope.unit.library
    if found := library.find("mcp", mcp.path, ""):
        return mcp._replace(secrets=tuple(library.find("mcp_variables", found[0], "")))
    if not mcp.optional:
        # An earlier node may write the file.
        may_appear = (
            any(each.node and each.node.depends_on for each in site.outwards()) or site.scope.supplied is not None
        )
        say = site.report.warning if may_appear else site.report.strict
        fix = "create it, or write `mcp: {path: <file>, optional: true}`"
        say(site.at("mcp"), "missing_mcp", f"there is no MCP file `{mcp.path}`", fix)
    return mcp
