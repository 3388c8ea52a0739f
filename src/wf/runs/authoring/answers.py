"""Turns a stub into the message that ends a pause."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wf.engine.work.pauses import APPROVE
from wf.language.plan import Json
from wf.language.values import canonical
from wf.runs.documents import choices_of

VIA = "dry-run"


def usual_answer(pause: Mapping[str, Any]) -> Json:
    """The stub of a pause that is simply let through."""
    if "form" not in pause:
        return "satisfied"
    offered = choices_of(dict(pause))
    return APPROVE if APPROVE in offered else next(iter(offered), "stub")


def message_from(stub: Json, pause: Mapping[str, Any]) -> dict[str, Any]:
    """Raises ValueError, worded to follow "The stub", if the pause could not be answered so."""
    form = pause.get("form")
    main = {None: "status", "message": "text", "multi_select": "decisions"}.get(form, "decision")
    keys = dict(stub) if isinstance(stub, dict) else {main: stub}
    allowed = (main, "text") if form else (main, "payload", "event", "waited_ms")
    if unknown := [key for key in keys if key not in allowed]:
        raise ValueError(f"has the key '{unknown[0]}', but takes only: {', '.join(dict.fromkeys(allowed))}")
    if form is None:
        return _end_of_wait(keys)
    message = {"text": "" if keys.get("text") is None else canonical(keys["text"]), "via": VIA}
    if form == "message":
        return message
    is_multiple, offered = form == "multi_select", choices_of(dict(pause))
    chosen = keys[main] if is_multiple and isinstance(keys.get(main), list) else [keys.get(main)]
    chosen = [canonical(each) for each in chosen]
    if not chosen or not set(chosen) <= set(offered) or len(set(chosen)) < len(chosen):
        raise ValueError(f"must choose {'one or more' if is_multiple else 'one'} of: {', '.join(offered)}")
    return {**message, main: chosen if is_multiple else chosen[0]}


def _end_of_wait(keys: Mapping[str, Json]) -> dict[str, Any]:
    status = keys.get("status", "satisfied")
    if status not in ("satisfied", "expired"):
        raise ValueError("must be `satisfied`, `expired` or {payload: ...}")
    if status == "expired":
        return {"expired": True}
    return {"via": VIA, **({"payload": keys["payload"]} if "payload" in keys else {})}
