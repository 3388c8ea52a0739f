"""Workflows for a caller that may name them, but may not point at files."""

from __future__ import annotations

from wf.errors import WfError, WorkflowError
from wf.language.compiler import Compiled
from wf.language.diagnostics import closest
from wf.language.discovery import list_workflows
from wf.runs.context import Context
from wf.runs.start import Request, compile_request


def compile_discovered(context: Context, name: str, request: Request) -> Compiled:
    """The workflow that `wf list` shows under this name, in whatever case."""
    known = list_workflows(context.places)
    found = [each for each in known if each.name == name]
    found = found or [each for each in known if each.name.lower() == name.lower()]
    if not found:
        meant = closest(name, [each.name for each in known])
        hint = f"Did you mean {meant!r}?" if meant else "`wf list` shows those that can be started."
        raise WfError("not_found", f"There is no workflow {name!r}. {hint}")
    if len(found) > 1:
        raise WorkflowError(f"Several files are named {name!r}: {', '.join(each.path for each in found)}.", "ambiguous")
    return compile_request(context, found[0].path, request)
