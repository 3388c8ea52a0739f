"""Merges `config.yaml` and `.env` from the user's and the project's folders."""

import io
import os
from collections.abc import Mapping
from functools import cache

from wf.errors import WorkflowError
from wf.language.config_types import Config, Preset, Price, QuotaPolicy
from wf.language.diagnostics import Findings, Reporter, render_errors
from wf.language.documents import UnreadableError, Where
from wf.language.durations import parse_duration
from wf.language.loading import decode, parse_document, read_bytes, report_misreads, report_unreadable
from wf.language.places import Places, archon_home, env_files, find_roots
from wf.language.plan import NOTHING, Json
from wf.language.values import canonical


def load_config(places: Places) -> Config:
    """Raises WorkflowError."""
    findings = Findings(places.cwd)
    settings = read_settings(places, findings)
    if findings.error_count:
        raise WorkflowError(render_errors(findings.in_order()), "invalid_config")
    return config_from(settings)


def read_settings(places: Places, findings: Findings) -> dict[str, Json]:
    """Every config file, checked and merged, still under its YAML keys."""
    merged: dict[str, Json] = {}
    for root in reversed(find_roots(places)):
        path = os.path.join(root.folder, "config.yaml")
        if os.path.exists(path):
            is_archons = root.folder.endswith(".archon") or root.folder == archon_home()
            _merge(merged, _read_file(path, places, Reporter(findings, lenient=is_archons)))
    return merged


def config_from(settings: Mapping[str, Json]) -> Config:
    worktree, defaults = settings.get("worktree", {}), settings.get("defaults", {})
    return Config(
        default_provider=settings.get("assistant"),
        assistants=settings.get("assistants", NOTHING),
        env={name: canonical(value) for name, value in settings.get("env", {}).items()},
        base_branch=worktree.get("baseBranch"),
        remote=worktree.get("remote"),
        copy_files=tuple(worktree.get("copyFiles", ())),
        init_submodules=worktree.get("initSubmodules", True),
        worktree_path=worktree.get("path"),
        worktree_setup=worktree.get("setup"),
        docs_dir=settings.get("docs", {}).get("path", "docs/"),
        tiers=_presets(settings.get("tiers", {})),
        aliases=_presets(settings.get("aliases", {})),
        commands_folder=settings.get("commands", {}).get("folder"),
        bundled_workflows=defaults.get("loadDefaultWorkflows", True),
        bundled_commands=defaults.get("loadDefaultCommands", True),
        notify=tuple(settings.get("notify", ())),
        console_url=settings.get("console", {}).get("url"),
        provider_limits=settings.get("concurrency", {}).get("providers", NOTHING),
        resource_limits=settings.get("concurrency", {}).get("resources", NOTHING),
        prices=_prices(settings.get("prices", {})),
        quota=_quota_policy(settings.get("workflows", {})),
        sandbox=tuple(settings.get("sandbox", ())),
        container=settings.get("container", {}).get("enabled", False),
        container_is_offline=settings.get("container", {}).get("network") == "none",
    )


def _quota_policy(keys: Mapping[str, Json]) -> QuotaPolicy:
    delay = keys.get("quotaFallbackDelayMs")
    policy = QuotaPolicy(
        keys.get("autoResumeOnQuotaReset"), delay and parse_duration(delay), keys.get("quotaMaxAttempts")
    )
    return policy._replace(deadline_ms=parse_duration(keys.get("quotaDeadlineMs", policy.deadline_ms)))


def _presets(written: Mapping[str, Json]) -> dict[str, Preset]:
    complete = ((name, keys) for name, keys in written.items() if "provider" in keys and "model" in keys)
    return {name: Preset(keys["provider"], keys["model"], keys.get("effort")) for name, keys in complete}


def _prices(written: Mapping[str, Json]) -> dict[str, Price]:
    """One that lacks a rate has been reported."""
    return {model: Price(**rates) for model, rates in written.items() if "input" in rates and "output" in rates}


def _merge(merged: dict[str, Json], stronger: Mapping[str, Json]) -> None:
    for key, value in stronger.items():
        if key == "assistants":
            assistants = merged.setdefault(key, {})
            for name, settings in value.items():
                assistants[name] = {**assistants.get(name, {}), **(settings or {})}
        elif key == "sandbox":
            merged.setdefault(key, []).append(value)
        elif isinstance(value, dict):
            merged[key] = {**merged.get(key, {}), **value}
        elif key != "defaultAssistant" or "assistant" not in stronger:
            merged["assistant" if key == "defaultAssistant" else key] = value


def _read_file(path: str, places: Places, report: Reporter) -> dict[str, Json]:
    try:
        document = parse_document(path, read_bytes(path), places.home)
    except UnreadableError as error:
        report_unreadable(report, path, error)
        return {}
    report_misreads(report, document)
    raw, where = document.tree.value, Where(document)
    if not isinstance(raw, dict):
        if raw is not None:
            report.error(where, "invalid_value", "a config file must be a mapping", "write `key: value` lines")
        return {}

    from wf.language.ignored_settings import warn_of_ignored, without_archons_own
    from wf.language.syntax.config_file import ConfigFile
    from wf.language.syntax.kinds import keys_of
    from wf.language.syntax.validation import validate

    # A section whose lines are commented out is null.
    raw = {key: value for key, value in raw.items() if value is not None}
    if report.lenient:
        raw = without_archons_own(raw, where, report)
    settings = validate(ConfigFile, raw, where, report, droppable=keys_of(ConfigFile) - {"container", "notify"})
    warn_of_ignored(settings, where, report)
    _check_rules(settings, where, report)
    return settings


def _check_rules(settings: Mapping[str, Json], where: Where, report: Reporter) -> None:
    folder = settings.get("worktree", {}).get("path", "")
    if os.path.isabs(folder) or ".." in folder.split("/"):
        message = "`worktree.path` must stay inside the repository"
        report.error(where.at("worktree", "path"), "invalid_value", message, "write a relative path without `..`")
    for name in settings.get("aliases", ()):
        if not name.startswith("@"):
            message = f"the alias `{name}` must start with `@`"
            report.strict(where.key("aliases", name), "invalid_key", message, f"write '@{name}', with the quotes")
    for name, assistant in settings.get("assistants", {}).items():
        if not isinstance((assistant or {}).get("model", ""), str):
            message = f"`assistants.{name}.model` needs text"
            report.error(where.at("assistants", name, "model"), "invalid_value", message, "name one model, in quotes")


def load_dotenv_files(places: Places) -> dict[str, str]:
    """The variables of each `.env` in a `.wf` or `.archon` folder. The repository's own `.env` is not one of them."""
    variables: dict[str, str] = {}
    for path in reversed(env_files(places)):
        if os.path.isfile(path):
            from dotenv.parser import parse_stream

            try:
                text = decode(read_bytes(path))
            except UnreadableError as error:
                # No source line here: it would print a secret.
                raise WorkflowError(f"{path}: {error.message}; {error.fix}", "invalid_config") from None
            for binding in parse_stream(io.StringIO(text)):
                if binding.error:
                    written, line = binding.original
                    _warn_of_bad_line(path, line + written.count("\n", 0, len(written) - len(written.lstrip())))
                elif binding.key is not None and binding.value is not None:
                    variables[binding.key] = binding.value
    return variables


@cache
def _warn_of_bad_line(path: str, line: int) -> None:
    """Once, though a command may read the file several times."""
    import logging

    logging.getLogger("wf").warning("%s:%d: warning: this is not NAME=VALUE, so it is ignored", path, line)
