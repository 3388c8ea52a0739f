"""Checks workflows without running them."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence

from wf.errors import WorkflowError
from wf.language.compiler import Compiled, compile_target
from wf.language.config import load_dotenv_files
from wf.language.diagnostics import Diagnostic
from wf.language.discovery import folder_named, list_workflows, workflows_under
from wf.language.packs import manifest_problems
from wf.language.places import PACK_MANIFEST, display_path, published_pack
from wf.providers.catalog import capabilities
from wf.runs.context import Context
from wf.runs.preflight import find_lacks


def validate_targets(context: Context, targets: Sequence[str]) -> tuple[int, list[Diagnostic]]:
    """How many workflows were checked, and each problem once. No targets means all of the project's."""
    places = context.places
    found: list[Diagnostic] = []
    if not targets:
        own = [each for each in list_workflows(places) if each.scope == "project"]
        targets, uses = [each.path for each in own], Counter(each.name for each in own)
        for each in (each for each in own if uses[each.name] > 1):
            file, message = display_path(each.path, places.cwd), f"another file is also named `{each.name}`"
            found.append(Diagnostic("error", "ambiguous_workflow", file, 1, 1, message, "change one `name`"))
        if not own:
            fix = "run it in the project's folder, or name a file"
            found.append(Diagnostic("error", "not_found", ".", 1, 1, "this project has no workflow", fix))
    files: list[str] = []
    for target in targets:
        folder = folder_named(target, places)
        if not (held := workflows_under(folder, places) if folder else [target]):
            found.append(
                Diagnostic("error", "not_found", target, 1, 1, "this folder holds no workflow", "check the path")
            )
        files += held
    for target in files:
        compiled = compile_target(target, places, capabilities)
        found += [*compiled.diagnostics, *_of_its_pack(compiled.source.entry, places.cwd)]
        if compiled.plan is not None:
            found += _lacks(context, compiled)
    return len(files), list(dict.fromkeys(found))


def _of_its_pack(path: str, cwd: str) -> Iterator[Diagnostic]:
    """Only warnings: no run needs the manifest."""
    if pack := published_pack(path):
        file = display_path(os.path.join(pack, PACK_MANIFEST), cwd)
        yield from (Diagnostic("warning", "invalid_manifest", file, 1, 1, each) for each in manifest_problems(pack))


def _lacks(context: Context, compiled: Compiled) -> Iterator[Diagnostic]:
    """What this machine lacks is only a warning: the file may be meant for another."""
    plan = compiled.require()
    defaults = {name: spec.default.value for name, spec in plan.inputs.items() if spec.default}
    # A key is no part of an installation, and `validate --strict` has to pass in a CI job that has none.
    env = {**os.environ, **load_dotenv_files(context.places), "ANTHROPIC_API_KEY": "not checked"}
    if plan.notify:
        from wf.runs.notifying.checking import notifier_diagnostics

        yield from notifier_diagnostics(context.places, plan, env)
    try:
        lacks = find_lacks(compiled, defaults, env)
    except WorkflowError as error:
        yield Diagnostic("error", error.code, display_path(plan.file, context.places.cwd), 1, 1, error.message)
        return
    for lack in lacks:
        file = display_path(lack.file, context.places.cwd)
        yield Diagnostic("warning", lack.code, file, 1, 1, lack.message, lack.fix)
