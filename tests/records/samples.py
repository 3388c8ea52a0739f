"""Records and events for the tests of this package."""

from wf.records.measurements import NO_SPEND, finished_spend, starting_spend
from wf.records.serializer import cache_row, execution_row

AT = "2027-01-05T09:00:01.000Z"
AGENT = {"id": "sum", "kind": "agent", "source": {"kind": "inline"}}
BASH = {"id": "build", "kind": "exec", "runtime": "sh"}
CAUSE = {"kind": "condition", "expr": "$a.output == 'go'"}
STARTED = {"status": "started"}
COMPLETED = {"status": "completed"}
FAILED = {"status": "failed", "error": "boom"}
SKIPPED = {"status": "skipped", "reason": "when_condition", "cause": CAUSE}
SUSPENDED = {"status": "suspended", "point": "approval"}


def spend(cost=None, tokens=None, **observed):
    """`tokens` is a dict of counts, or the pair of input and output."""
    counts = dict(zip(("input", "output"), tokens, strict=True)) if isinstance(tokens, tuple) else tokens
    return finished_spend(starting_spend(True, True, True, False), cost_usd=cost, tokens=counts, **observed)


def record(path="sum", lifecycle=COMPLETED, *, invocation_id="i1", **parts):
    return {
        "runId": "r1",
        "path": path,
        "node": AGENT,
        "invocation": {"id": invocation_id, "startedAt": AT, "loopPath": []},
        "attempt": {"id": "a1", "startedAt": AT},
        "binding": {},
        "timing": {"startedAt": AT},
        "spend": NO_SPEND,
        "accounting": "node",
        "lifecycle": lifecycle,
        **parts,
    }


def event(event_type, path=None, data=None, at=AT):
    return {
        "id": "e1",
        "workflow_run_id": "r1",
        "event_type": event_type,
        "step_index": None,
        "step_name": path,
        "data": data,
        "created_at": at,
        "event_order": 1,
        "schema_version": 1,
    }


def row(path="sum", lifecycle=COMPLETED, *, at=AT, **parts):
    event_type, data = execution_row(record(path, lifecycle, **parts))
    return event(event_type, path, data, at)


def cache_event(path, action, output, **details):
    cache = {"action": action, "output" if action == "replayed" else "prior": output, **details}
    event_type, data = cache_row({"runId": "r1", "path": path, "node": AGENT, "cache": cache})
    return event(event_type, path, data)
