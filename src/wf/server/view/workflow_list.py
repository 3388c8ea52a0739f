"""The workflows that the console offers. Each is compiled, so that the list knows of those that would not start."""

from __future__ import annotations

from typing import NamedTuple

from wf.language.discovery import Found, list_workflows
from wf.runs.context import Context
from wf.runs.start import Request, compile_request


class Offer(NamedTuple):
    name: str
    scope: str
    description: str | None
    error: str | None
    """The first one."""
    deprecation: str | None


def offered_workflows(context: Context) -> list[Offer]:
    return [_offer(context, found) for found in list_workflows(context.places)]


def _offer(context: Context, found: Found) -> Offer:
    plan, diagnostics, _ = compile_request(context, found.path, Request())
    error = found.error or next((each.message for each in diagnostics if each.severity == "error"), None)
    return Offer(found.name, found.scope, found.description, error, plan.deprecation if plan else None)
