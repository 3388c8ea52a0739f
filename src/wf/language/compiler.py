"""YAML to a checked plan: find the file, read it and its includes, lower them, then do the same for its children.

No function here raises for a mistake in a workflow. Every one is a diagnostic, and `Compiled.require` raises them.
"""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Mapping
from typing import NamedTuple

from wf.errors import WorkflowError
from wf.language.capabilities import CapabilityLookup
from wf.language.config import config_from, read_settings
from wf.language.diagnostics import Diagnostic, Findings, InvalidWorkflowError, Reporter, did_you_mean, similar_names
from wf.language.discovery import YAML_SUFFIXES, match_name, stem
from wf.language.documents import Document, UnreadableError, Where
from wf.language.library import Disk, Library
from wf.language.loading import report_unreadable, within_size_limit
from wf.language.lowering.bindings import fit_inputs
from wf.language.lowering.graphs import lower_plan
from wf.language.lowering.scopes import Call, Overrides, Unit
from wf.language.models import ModelResolver
from wf.language.places import Places, display_path, find_places, in_checkout
from wf.language.plan import Json, Plan
from wf.language.reading.files import FileReader, lookup_problem
from wf.language.reading.nodes import read_node
from wf.language.source import Frozen, Recording, Source

__all__ = [
    "Compiled",
    "Overrides",
    "Source",
    "check_node_keys",
    "compile_child",
    "compile_frozen",
    "compile_target",
    "compile_text",
]

_AS_WRITTEN = Overrides()


class Compiled(NamedTuple):
    """`plan` is None exactly when a diagnostic is an error."""

    plan: Plan | None
    diagnostics: tuple[Diagnostic, ...]
    source: Source

    def require(self) -> Plan:
        if self.plan is None:
            raise InvalidWorkflowError(self.diagnostics)
        return self.plan

    @property
    def plans(self) -> tuple[Plan, ...]:
        """Its own, then those of the child workflows that are known before it runs."""
        return self.require(), *self.source.children


def compile_target(
    target: str, places: Places, capabilities: CapabilityLookup, overrides: Overrides = _AS_WRITTEN
) -> Compiled:
    """`target` is a file's path, or a workflow's name."""
    compilation, disk = _from_disk(places, capabilities)
    path = os.path.normpath(os.path.join(places.cwd, os.path.expanduser(target)))
    is_path = target.lower().endswith(YAML_SUFFIXES) or (os.sep in target and os.path.lexists(path))
    found = [] if is_path else match_name(target, disk.discovered)
    if len(found) == 1:
        return compilation.compile(found[0], overrides)
    if not found and (os.path.isfile(path) or (is_path and os.path.lexists(path))):
        return compilation.compile(path, overrides)
    if is_path:
        return compilation.refuse(path, "not_found", f"there is no file `{target}`", "check the path")
    files = [target + suffix for suffix in YAML_SUFFIXES if os.path.isfile(path + suffix)]
    named_otherwise = [entry.name for entry in disk.discovered if stem(entry.path) == target]
    meant = [*files, *named_otherwise, *similar_names(target, [entry.name for entry in disk.discovered])]
    return compilation.refuse_name(target, found, os.path.join(places.cwd, target), meant)


def compile_text(
    text: str, name: str, places: Places, capabilities: CapabilityLookup, overrides: Overrides = _AS_WRITTEN
) -> Compiled:
    """Compile YAML as if it were a file in the working directory."""
    compilation, disk = _from_disk(places, capabilities)
    path = os.path.join(places.cwd, f"<{name.replace(os.sep, '-')[:100]}>.yaml")
    try:
        disk.contents[path] = within_size_limit(text.encode(errors="replace"))
    except UnreadableError as error:
        return compilation.refuse(path, error.code, error.message, error.fix)
    return compilation.compile(path, overrides)


def compile_frozen(
    folder: str, places: Places, capabilities: CapabilityLookup, overrides: Overrides = _AS_WRITTEN
) -> Compiled:
    """Compile what `Source.freeze` wrote, config included. Raises WorkflowError if the folder is damaged."""
    frozen, findings = Frozen(folder), Findings(places.cwd, is_frozen=True)
    return Compilation(frozen, frozen.settings, places, capabilities, findings).compile(frozen.entry, overrides)


def compile_child(
    target: str,
    origin: str,
    places: Places,
    capabilities: CapabilityLookup,
    parent_folder: str,
    checkout: str,
    overrides: Overrides = _AS_WRITTEN,
    written: Collection[str] = (),
) -> Compiled:
    """The target of a `workflow` node: as it was frozen with the parent, unless the run has written it since.

    `written` has the files in the checkout that the run wrote over.
    """
    frozen = Frozen(parent_folder)
    found = frozen.find("workflow", target, origin)
    if len(found) == 1 and found[0] in frozen.files:
        findings = Findings(places.cwd, is_frozen=True)
        compiled = Compilation(frozen, frozen.settings, places, capabilities, findings).compile(found[0], overrides)
        is_rewritten = written and not set(in_checkout(compiled.source.files, places, checkout)).isdisjoint(written)
        # A child with errors is frozen only because it lies beside a script. The run may have mended it.
        if compiled.plan is not None and not is_rewritten:
            return compiled
    here = find_places(checkout)._replace(home=places.home)
    for where, caller in ((here, in_checkout([origin], places, checkout)[0]), (places, origin)):
        disk = Disk(where, config_from(frozen.settings))
        if found := disk.find("workflow", target, caller):
            break
    compilation = Compilation(disk, frozen.settings, places, capabilities, Findings(places.cwd))
    if len(found) == 1:
        return compilation.compile(found[0], overrides)
    return compilation.refuse_name(target, found, origin, similar_names(target, disk.names("workflow", origin)))


def check_node_keys(node: Mapping[str, Json]) -> None:
    """Check one node by itself, where an unknown key is an error too. Raises WorkflowError."""
    try:
        raw = json.loads(json.dumps(node, default=dict, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise WorkflowError(f"node `{node.get('id')}` holds a value that YAML cannot: {error}") from None
    findings = Findings(os.sep)
    pending = [raw]
    for each in pending:
        draft = read_node(each, Where(Document("", "")), Reporter(findings))
        pending += draft.keys["loop_group"].get("nodes", []) if draft.kind == "loop_group" else []
    if problems := [found for found in findings.found if found.severity == "error" or found.code == "unknown_key"]:
        lines = (f"{found.message.removesuffix(' is ignored')} ({found.fix})" for found in problems)
        raise WorkflowError("\n".join(f"node `{node.get('id')}`: {line}" for line in lines))


def _from_disk(places: Places, capabilities: CapabilityLookup) -> tuple[Compilation, Disk]:
    findings = Findings(places.cwd)
    settings = read_settings(places, findings)
    disk = Disk(places, config_from(settings))
    return Compilation(disk, settings, places, capabilities, findings), disk


class Compilation:
    """One compilation: a workflow, and every workflow that it calls."""

    def __init__(
        self,
        library: Library,
        settings: Mapping[str, Json],
        places: Places,
        capabilities: CapabilityLookup,
        findings: Findings,
    ) -> None:
        self.library, self.settings, self.places = library, settings, places
        self.capabilities, self.findings = capabilities, findings
        self.recordings: dict[str, Recording] = {}

    def compile(self, path: str, overrides: Overrides) -> Compiled:
        self._compile_family(path, overrides)
        diagnostics = self.findings.in_order()
        plan = None if self.findings.error_count else self.recordings[path].plan
        if plan is not None:
            plan = plan._replace(warnings=tuple(f"{d.file}:{d.line}:{d.column}: {d.message}" for d in diagnostics))
        return Compiled(plan, diagnostics, Source(path, self.settings, self.recordings))

    def refuse(self, path: str, code: str, message: str, fix: str) -> Compiled:
        report_unreadable(Reporter(self.findings), path, UnreadableError(code, message, fix))
        return Compiled(None, self.findings.in_order(), Source(path, self.settings, {path: Recording(self.library)}))

    def refuse_name(self, name: str, found: list[str], path: str, meant: list[str]) -> Compiled:
        report = Reporter(self.findings)
        _, message, fix = lookup_problem(self.library, "workflow", name, found, path, report)
        if not found and not name.startswith("archon-"):
            fix = did_you_mean(meant) or "give a file's path, or a name that `wf list` shows"
        return self.refuse(path, "ambiguous" if found else "not_found", message, fix)

    def _compile_family(self, entry: str, overrides: Overrides) -> None:
        """Each file once, however the calls loop. A child's own warnings are left for its own run."""
        findings = {entry: self.findings}
        pending = [(entry, call) for call in self._compile_file(entry, overrides, self.findings)]
        for _, call in pending:
            if call.path not in findings:
                findings[call.path] = Findings(self.places.cwd, self.findings.is_frozen)
                calls = self._compile_file(call.path, overrides, findings[call.path])
                pending += [(call.path, each) for each in calls]
        # The deepest calls go first, so that a broken grandchild breaks the child that is judged next.
        for caller, call in reversed(pending):
            if self._check_call(call, findings[call.path], is_entry=call.path == entry):
                self.recordings[caller].calls.append((call.node.keys["workflow"].strip(), call.path))

    def _compile_file(self, path: str, overrides: Overrides, findings: Findings) -> list[Call]:
        recording = self.recordings[path] = Recording(self.library)
        reader, settings = FileReader(recording, findings, self.places.home), self.settings
        if (file := reader.read(path)) is None:
            return []
        if reader.asks_for_container:
            settings = {**settings, "container": {**settings.get("container", {}), "enabled": True}}
        if findings is self.findings:
            self.settings = settings  # They are frozen with the entry, and so confine every run that it calls.
        unit = Unit(recording, ModelResolver(config_from(settings), file.dialect, self.capabilities), overrides)
        recording.plan = lower_plan(unit, file)
        return unit.calls

    def _check_call(self, call: Call, theirs: Findings, is_entry: bool) -> bool:
        """Whether the child is fit to freeze."""
        plan, where, report = self.recordings[call.path].plan, call.node.where.at("workflow"), call.report
        if plan is None or (theirs.error_count and not is_entry):
            file = display_path(call.path, self.places.cwd)
            report.strict(where, "invalid_child", f"the workflow in {file} has errors", f"run `wf validate {file}`")
            if not report.lenient:
                report.findings.found.update({found: None for found in theirs.found if found.severity == "error"})
            return False
        fit_inputs(call.node, call.inputs, plan.name, plan.inputs, report)
        return True
