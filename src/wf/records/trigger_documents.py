"""What `triggers` prints with `--json`. This module loads pydantic."""

from typing import Annotated, Literal

from typing_extensions import TypedDict

from wf.records.parts.scalars import Timestamp, doc
from wf.records.parts.terminal import RunStatus


class TriggeredRun(TypedDict):
    id: str
    status: RunStatus
    started_at: Timestamp


class ListedTrigger(TypedDict):
    workflow: str
    kind: Annotated[Literal["schedule", "webhook", "poll"] | None, doc("Null for a workflow that has errors.")]
    when: Annotated[str | None, doc("Its cron line and zone, its route or its interval, for people.")]
    next_at: Annotated[Timestamp | None, doc("When a schedule or a poll is next due.")]
    last_run: Annotated[TriggeredRun | None, doc("The run that it started last, unless that has been deleted.")]
    error: Annotated[str | None, doc("Its last error, until it next succeeds.")]
    error_at: Timestamp | None


class TriggersDocument(TypedDict):
    """What `triggers` prints."""

    served: Annotated[bool, doc("Whether a `wf serve --triggers` is running for this project.")]
    branch: Annotated[str | None, doc("The base branch. Null outside git.")]
    commit: Annotated[str | None, doc("The commit that the triggers come from.")]
    error: Annotated[str | None, doc("Why the server's base is not the remote's latest.")]
    triggers: list[ListedTrigger]
