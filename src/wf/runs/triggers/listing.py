"""What `wf triggers` shows: each trigger of the base, with what the servers have noted of it."""

from __future__ import annotations

from contextlib import closing
from math import inf
from typing import Any
from urllib.parse import quote

from wf.engine.base.ownership import is_live_owner
from wf.engine.context.services import surroundings_of
from wf.records.clock import iso
from wf.runs.context import Context
from wf.runs.documents import Document
from wf.runs.triggers.base import open_base
from wf.runs.triggers.catalog import Trigger, read_catalog
from wf.runs.triggers.memory import SERVER, Memory

_BLANK = dict.fromkeys(("workflow", "kind", "when", "next_at", "last_run", "error", "error_at"))


def triggers_document(context: Context) -> Document:
    states = Memory(context).states.all()
    server = states.get(SERVER, {})
    if not ("owner" in server and is_live_owner(server["owner"], server["seen_at"])):
        server = {}
    with closing(open_base(context.places, server.get("branch"))) as base:
        catalog = read_catalog(base, context.places)
    lacking = server["without_secret"] if server else catalog.without_secret(surroundings_of(context.places).env)
    entries = [_entry(context, each, states.get(each.id, {}), each.id in lacking) for each in catalog.triggers.values()]
    entries += [{**_BLANK, "workflow": name, "error": error} for name, error in catalog.broken.items()]
    return {
        "served": bool(server),
        "branch": base.branch,
        "commit": catalog.commit,
        "error": server.get("error"),
        "triggers": sorted(entries, key=lambda entry: str(entry["workflow"])),
    }


def _entry(context: Context, trigger: Trigger, state: dict[str, Any], lacks_secret: bool) -> Document:
    when, next_at = _timing(trigger, state, context.clock.time())
    row = context.store.runs.find(state["last_run"]) if "last_run" in state else None
    if lacks_secret:
        state = {"error": f"The variable {trigger.keys['secret']} is not set, so every delivery is refused."}
    return {
        "workflow": trigger.workflow,
        "kind": trigger.kind,
        "when": when,
        "next_at": None if next_at == inf else iso(next_at),
        "last_run": row and {"id": row.id, "status": row.status, "started_at": row.document["started_at"]},
        "error": state.get("error"),
        "error_at": state.get("error_at"),
    }


def _timing(trigger: Trigger, state: dict[str, Any], now: float) -> tuple[str, float]:
    keys = trigger.keys
    if trigger.kind == "schedule":
        return f"{keys['cron']} {keys.get('timezone', 'UTC')}", trigger.cron.next_after(now)
    if trigger.kind == "poll":
        return f"every {keys['every']}", max(now, state.get("done", -inf) + trigger.every)
    return f"POST /hooks/{quote(trigger.workflow)}", inf
