"""Names each setting that would change a run under Archon, and that wf reads past.

Only settings that are known to concern Archon's server alone go unmentioned.
"""

from collections.abc import Iterator, Mapping

from wf.language.diagnostics import Reporter
from wf.language.documents import Where
from wf.language.plan import Json

_OF_THE_SERVER = ("botName", "streaming", "store", "recommendedWorkflows")
_OF_ARCHONS_RUNS = ("attentionNotices", "paths")
_INSTEAD = {
    "attentionNotices": "use `notify` in .wf/config.yaml",
    "paths": "set WF_HOME, or `worktree.path`",
    "image": "install on this machine what the image holds",
    "memoryMb": "limit wf's own process, which its nodes inherit",
    "pidsLimit": "limit wf's own process, which its nodes inherit",
    "thinking": "set `thinking` in the workflow",
    "maxConcurrent": "set `concurrency.providers`",
    "env": "use the top-level `env`",
}
_READ_FOR_EVERY_PROVIDER = ("model", "modelReasoningEffort", "command", "secrets")
_READ_FOR = {
    "claude": ("settingSources",),
    "codex": ("webSearchMode", "additionalDirectories", "sandbox"),
    "pi": ("enableExtensions", "extensionFlags"),
    "copilot": (),
    "opencode": (),
}
"""The providers that Archon has too."""


def without_archons_own(raw: dict[str, Json], where: Where, report: Reporter) -> dict[str, Json]:
    """Any other key that wf lacks is left in, to be reported as unknown."""
    for key in filter(raw.get, _OF_ARCHONS_RUNS):
        _warn((key,), where, report)
    return {key: value for key, value in raw.items() if key not in (*_OF_THE_SERVER, *_OF_ARCHONS_RUNS)}


def warn_of_ignored(settings: Mapping[str, Json], where: Where, report: Reporter) -> None:
    for path in _ignored_paths(settings):
        _warn(path, where, report)


def _ignored_paths(settings: Mapping[str, Json]) -> Iterator[tuple[str, ...]]:
    yield from (("container", key) for key in settings.get("container", ()) if key not in ("enabled", "network"))
    for section in ("tiers", "aliases"):
        yield from (
            (section, name, "thinking") for name, keys in settings.get(section, {}).items() if "thinking" in keys
        )
    for name, own in _READ_FOR.items():
        written = settings.get("assistants", {}).get(name) or ()
        yield from (("assistants", name, key) for key in written if key not in (*_READ_FOR_EVERY_PROVIDER, *own))


def _warn(path: tuple[str, ...], where: Where, report: Reporter) -> None:
    fix = _INSTEAD.get(path[-1], "set it in that program's own settings, if it has such a setting")
    report.warning(where.key(*path), "ignored_setting", f"wf ignores `{'.'.join(path)}`", fix)
