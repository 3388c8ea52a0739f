"""Notifiers, for `wf validate` and `wf doctor --notify`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress

from wf.engine.context.services import surroundings_of
from wf.errors import WfError
from wf.language.compiler import compile_target
from wf.language.config import load_config
from wf.language.diagnostics import Diagnostic, Findings, Reporter
from wf.language.discovery import list_workflows
from wf.language.documents import UnreadableError, Where
from wf.language.loading import parse_document, read_bytes
from wf.language.places import Places, find_roots
from wf.language.plan import Plan
from wf.providers.catalog import capabilities
from wf.runs.checkup import Check
from wf.runs.notifiers import Courier, Notice, Notifier, fault_of, name_of

TEST = Notice("test", "test", "A test from wf", "`wf doctor --notify` sent this. No run needs you.")


def notifier_diagnostics(places: Places, plan: Plan, env: Mapping[str, str]) -> tuple[Diagnostic, ...]:
    """Not the compiler's job, since asking Apprise takes a second. What this machine lacks is only a warning."""
    findings = Findings(places.cwd)
    for notifier in plan.notify:
        if fault := fault_of(notifier, {**env, **plan.config.env}):
            report = Reporter(findings)
            say = report.warning if fault.code == "missing_extra" else report.error
            for where in _places_of(notifier, places, plan):
                say(where.at("url") if "url" in notifier else where, *fault)
    # The line may hold a credential.
    return tuple(each._replace(source_line=None) for each in findings.in_order())


def _places_of(notifier: Notifier, places: Places, plan: Plan) -> Iterator[Where]:
    for path in (plan.file, *(f"{root.folder}/config.yaml" for root in find_roots(places))):
        with suppress(UnreadableError):
            document = parse_document(path, read_bytes(path), places.home)
            written = document.tree.value.get("notify") if isinstance(document.tree.value, dict) else None
            for index, entry in enumerate(written if isinstance(written, list) else ()):
                if isinstance(entry, dict) and all(entry.get(key) == notifier.get(key) for key in ("url", "bash")):
                    yield Where(document).at("notify", index)


def try_notifiers(places: Places) -> Iterator[Check]:
    """Send a test to those of the config and of the project's workflows, once each."""
    try:
        config = load_config(places)
    except WfError:
        return  # That is a check of its own.
    files = (each.path for each in list_workflows(places) if each.scope == "project")
    plans = filter(None, (compile_target(file, places, capabilities).plan for file in files))
    notifiers = (*config.notify, *(notifier for plan in plans for notifier in plan.notify))
    distinct = {(each.get("url"), each.get("bash")): each for each in notifiers}
    env, masker = surroundings_of(places)
    masker.learn(config.env)
    courier = Courier(places.project, {**env, **config.env}, masker)
    for notifier in distinct.values():
        problem = courier.deliver(notifier, TEST, None)
        yield Check("notifier", name_of(notifier), problem is None, problem or "a test was sent", required=True)
    if not distinct:
        yield Check("notifier", "notify", False, "there is none", "add `notify` to .wf/config.yaml", required=True)
