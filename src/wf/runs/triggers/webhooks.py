"""A forge's deliveries. Nothing of one is read, stored or acted on until its signature holds."""

from __future__ import annotations

import hashlib
import hmac
from collections.abc import Mapping
from typing import Literal, NamedTuple
from urllib.parse import parse_qs

from wf.errors import RefusedError, WfError
from wf.language.plan import Json
from wf.language.values import parse_json
from wf.runs.triggers.catalog import Trigger
from wf.runs.triggers.payloads import inputs_from, matches
from wf.runs.triggers.starting import Starter

LONGEST_ID = 200


class Receipt(NamedTuple):
    result: Literal["started", "duplicate", "ignored"]
    run_id: str | None = None


def deliver(starter: Starter, workflow: str, headers: Mapping[str, str], body: bytes) -> Receipt:
    """`headers` has lower-case names. Raises WfError."""
    known = _signed(starter, starter.catalog.triggers.get(f"{workflow} webhook"), headers, body)
    trigger = _signed(starter, starter.current(known), headers, body)
    try:
        payload = _payload(body)
        if headers.get("x-github-event") == "ping" or not matches(payload, trigger.keys.get("match", {})):
            return Receipt("ignored")
        started = starter.start(trigger, _key(starter, trigger, headers, body), inputs_from(trigger, payload))
    except WfError as error:
        starter.report(trigger.id, error.message)
        raise
    if started.is_new:
        starter.report(trigger.id, None)
    return Receipt("started" if started.is_new else "duplicate", started.run_id)


def _signed(starter: Starter, trigger: Trigger | None, headers: Mapping[str, str], body: bytes) -> Trigger:
    """One refusal for every cause, so that a stranger learns nothing of which hooks there are."""
    if trigger and (secret := trigger.secret(starter.env)):
        expected = "sha256=" + hmac.new(secret.encode(errors="surrogateescape"), body, "sha256").hexdigest()
        if hmac.compare_digest(headers.get("x-hub-signature-256", "").encode(), expected.encode()):
            return trigger
    advice = "`wf triggers` lists the hooks, and what keeps one from working"
    raise RefusedError("unauthorized", f"No hook of this name takes this X-Hub-Signature-256. {advice}.")


def _payload(body: bytes) -> Json:
    try:
        text = body.decode("utf-8-sig")
        payload = parse_json(parse_qs(text).get("payload", [""])[0] if text.startswith("payload=") else text)
    except ValueError as error:
        raise RefusedError("invalid_body", f"A delivery's body is not JSON: {error}.") from error
    if not isinstance(payload, dict):
        raise RefusedError("invalid_body", "A delivery's body must be a JSON object.")
    return payload


def _key(starter: Starter, trigger: Trigger, headers: Mapping[str, str], body: bytes) -> str:
    """The id of the first delivery that had this body.

    The signature covers only the body, so whoever has seen a delivery could send it again under any id. Gitea's own
    redelivery has a new id too.
    """
    digest = hashlib.sha256(body).hexdigest()
    delivery = headers.get("x-github-delivery") or headers.get("x-gitea-delivery") or digest
    if len(delivery) > LONGEST_ID:
        raise RefusedError("bad_usage", f"A delivery's id may have {LONGEST_ID} characters at most.")
    return str(starter.memory.bodies.first(f"{trigger.workflow} {digest}", delivery))
