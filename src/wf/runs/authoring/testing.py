"""Finds fixtures, and runs each as a dry run of its workflow."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from wf.errors import WfError
from wf.host.git.branches import default_base_branch
from wf.language.compiler import Compiled
from wf.language.diagnostics import InvalidWorkflowError
from wf.language.discovery import YAML_SUFFIXES, folder_named, match_name, neighbours, visible_entries
from wf.language.fixtures import Fixture, read_fixture
from wf.language.places import display_path, is_pack, is_within, workflow_folders
from wf.runs.authoring.dry_run import USUAL_BASE, dry_run
from wf.runs.authoring.verdicts import stub_warnings, unmet
from wf.runs.context import Context
from wf.runs.start import Request, compile_request

if TYPE_CHECKING:
    from wf.records.authoring_documents import FixtureResult

FOLDER = "fixtures"
SUFFIXES = tuple(f".stubs{suffix}" for suffix in YAML_SUFFIXES)
DEEPEST_FOLDER = 3


def fixtures_beside(folder: str) -> list[str]:
    return [each.path for each in visible_entries(os.path.join(folder, FOLDER)) if each.name.lower().endswith(SUFFIXES)]


def _fixtures_under(folder: str, depth: int = DEEPEST_FOLDER) -> Iterator[str]:
    yield from fixtures_beside(folder)
    depth = min(depth, 1) if is_pack(folder) else depth
    for entry in visible_entries(folder) if depth else ():
        if entry.name not in (FOLDER, "node_modules") and os.path.isdir(entry.path):
            yield from _fixtures_under(entry.path, depth - 1)


class Suite:
    """Compiles each workflow once, however many fixtures it has."""

    def __init__(self, context: Context) -> None:
        self._context, self._cwd = context, context.places.cwd
        self._compiled: dict[str, Compiled] = {}

    def find(self, targets: Sequence[str]) -> dict[str, str | None]:
        """Each fixture, with the workflow that it was asked for by, if any. Raises WfError where there is none."""
        found: dict[str, str | None] = {}
        for target in targets:
            found |= self._some(self._of_target(target), target)
        return found or self._some(dict.fromkeys(self._of_the_project), "This project")

    def _some(self, found: dict[str, str | None], owner: str) -> dict[str, str | None]:
        if not found:
            advice = f"Write {FOLDER}/NAME.stubs.yaml beside a workflow, or make one with `wf test --record RUN`"
            raise WfError("no_fixtures", f"{owner} has no fixtures. {advice}.")
        return found

    @cached_property
    def _of_the_project(self) -> list[str]:
        folders = (folder for folder, scope in workflow_folders(self._context.places) if scope == "project")
        return [path for folder in folders for path in _fixtures_under(folder)]

    def _of_target(self, target: str) -> dict[str, str | None]:
        path = os.path.normpath(os.path.join(self._cwd, os.path.expanduser(target)))
        if path.lower().endswith(SUFFIXES):
            return {path: None}
        if folder := folder_named(target, self._context.places):
            if os.path.basename(folder) == FOLDER:
                return dict.fromkeys(fixtures_beside(os.path.dirname(folder)))
            known = (each for each in self._of_the_project if is_within(each, folder))
            return dict.fromkeys([*known, *_fixtures_under(folder)])
        compiled = self._compile(target)
        if any(each.code in ("not_found", "ambiguous") for each in compiled.diagnostics):
            raise WfError("not_found", InvalidWorkflowError(compiled.diagnostics).message)
        workflow = compiled.source.entry
        beside = fixtures_beside(os.path.dirname(workflow))
        own = [each for each in beside if self._declared_owner(each) in (None, workflow)]
        own += [each for each in self._of_the_project if each not in beside and self._declared_owner(each) == workflow]
        return dict.fromkeys(own, workflow)

    def _declared_owner(self, path: str) -> str | None:
        """None also for a fixture that is broken, so that it is run and its mistake is seen."""
        try:
            fixture = read_fixture(path, self._cwd)
            owner = self._workflow_of(path, fixture, None).source.entry if fixture.workflow else None
        except WfError:
            return None
        return owner if owner and os.path.isfile(owner) else None

    def _compile(self, target: str) -> Compiled:
        if target not in self._compiled:
            compiled = self._compiled[target] = compile_request(self._context, target, Request())
            self._compiled[compiled.source.entry] = compiled
        return self._compiled[target]

    def _workflow_of(self, path: str, fixture: Fixture, asked_for: str | None) -> Compiled:
        folder = os.path.dirname(os.path.dirname(path))
        if fixture.workflow and fixture.workflow.lower().endswith(YAML_SUFFIXES):
            return self._compile(os.path.normpath(os.path.join(folder, fixture.workflow)))
        if asked_for and not fixture.workflow:
            return self._compile(asked_for)
        candidates = neighbours(folder, rank=0)
        if fixture.workflow:
            return self._compile(next(iter(match_name(fixture.workflow, candidates)), fixture.workflow))
        if len(candidates) != 1:
            held = ", ".join(each.name for each in candidates) or "none"
            advice = "Say which this fixture tests: `fixture: {workflow: NAME}`"
            raise WfError("invalid_stubs", f"The workflows in {display_path(folder, self._cwd)} are: {held}. {advice}.")
        return self._compile(candidates[0].path)

    def run(self, path: str, asked_for: str | None = None) -> FixtureResult:
        began = time.monotonic()
        result: FixtureResult = {
            "file": display_path(path, self._cwd),
            "workflow": None,
            "passed": False,
            "problems": [],
            "warnings": [],
            "duration_ms": 0,
        }
        try:
            fixture = read_fixture(path, self._cwd)
            compiled = self._workflow_of(path, fixture, asked_for)
            plan = compiled.require()
            result["workflow"] = plan.name
            # A CI job's checkout often has no branch, and a fixture has to pass there too.
            base = plan.config.base_branch or default_base_branch(self._cwd, plan.config.remote) or USUAL_BASE
            run = dry_run(self._context, compiled, Request(fixture.message, fixture.inputs, base=base), fixture)
            result["problems"], result["warnings"] = unmet(fixture, plan, run), list(stub_warnings(plan, run))
        except WfError as error:
            result["problems"] = [error.message]
        result["passed"], result["duration_ms"] = not result["problems"], round((time.monotonic() - began) * 1000)
        return result
