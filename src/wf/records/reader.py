"""From stored rows back to checked values: what resume may rely on."""

import json
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

from wf.errors import WfError
from wf.records.events import CACHE_EVENT_TYPES, GROUPS, NODE_EVENT_TYPES, execution_metadata

if TYPE_CHECKING:
    from pydantic import TypeAdapter

# The run total warns about bad values of these two, so it has to see them.
_KEPT_RAW = ("tokens", "cost_usd")


class RecordError(WfError):
    """A node row that cannot be trusted."""

    def __init__(self, run_id: str, path: str, problem: str) -> None:
        super().__init__("invalid_record", f"Run {run_id} has an unreadable record of node '{path}': {problem}")
        self.run_id = run_id
        self.path = path


class UnparseableRowError(RecordError):
    """A node row whose data is not JSON."""


class NodeRow(NamedTuple):
    event_type: str
    path: str
    data: dict[str, Any]
    """`PersistedEventData`, except that `tokens` and `cost_usd` are as stored, valid or not."""
    metadata: dict[str, Any] | None
    """`ExecutionMetadata`. Legacy rows and cache rows have none."""


def read_row(event: Mapping[str, Any]) -> NodeRow | None:
    """The checked form of a node row, or None for any other event. Raises `RecordError`."""
    event_type, path = event["event_type"], event.get("step_name")
    if not path or event_type not in NODE_EVENT_TYPES:
        return None
    stored = _stored_data(event)
    if event_type in CACHE_EVENT_TYPES.values():
        return NodeRow(event_type, path, _cleaned(event, stored, essential=()), None)
    missing = [group for group in GROUPS if group not in stored]
    if 0 < len(missing) < len(GROUPS):
        raise _error(event, f"it lacks {', '.join(missing)}")
    data = _cleaned(event, stored, essential=GROUPS)
    metadata = execution_metadata(event, data)
    if metadata is not None and event_type not in ("node_started", "node_completed"):
        _check_lifecycle(event, metadata["lifecycle"])
    return NodeRow(event_type, path, data, metadata)


def _stored_data(event: Mapping[str, Any]) -> dict[str, Any]:
    data = event.get("data")
    if isinstance(data, str):
        try:
            data = json.loads(data)
        except ValueError as error:
            raise _error(event, f"its data is not JSON ({error})", UnparseableRowError) from error
    if data is None:
        return {}
    if not isinstance(data, dict):
        raise _error(event, "its data is not an object")
    return data


def _cleaned(event: Mapping[str, Any], stored: dict[str, Any], essential: tuple[str, ...]) -> dict[str, Any]:
    """`stored` without unknown keys and bad values. A bad value of an essential key is an error."""
    validator = _validator("PersistedEventData")
    try:
        valid = validator.validate_python(stored, strict=True)
    except ValueError as error:
        problems = _problems(error)
        # Without its declared paths, a reference to a misspelt field would pass unnoticed.
        for key in (*essential, "declared_output_paths"):
            if key in problems:
                raise _error(event, problems[key]) from error
        valid = validator.validate_python({k: v for k, v in stored.items() if k not in problems}, strict=True)
    data: dict[str, Any] = valid | {key: stored[key] for key in _KEPT_RAW if key in stored}
    if "declared_fields" in data and "declared_output_paths" not in data:
        data["declared_output_paths"] = [[field] for field in data["declared_fields"]]
    return data


def _check_lifecycle(event: Mapping[str, Any], lifecycle: Mapping[str, Any]) -> None:
    try:
        _validator("Lifecycle").validate_python(lifecycle, strict=True)
    except ValueError as error:
        raise _error(event, "; ".join(_problems(error).values())) from error


def _problems(error: ValueError) -> dict[object, str]:
    """A message for each top-level key that failed validation."""
    from pydantic import ValidationError

    if not isinstance(error, ValidationError):
        raise error
    return {
        problem["loc"][0]: f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
        for problem in reversed(error.errors())
    }


@cache
def _validator(model: str) -> "TypeAdapter[Any]":
    from pydantic import TypeAdapter

    from wf.records import models

    return TypeAdapter(getattr(models, model))


def _error(event: Mapping[str, Any], problem: str, kind: type[RecordError] = RecordError) -> RecordError:
    return kind(event.get("workflow_run_id", "?"), event["step_name"], problem)
