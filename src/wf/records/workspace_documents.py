"""What `merge` and `clean` print with `--json`. This module loads pydantic, so import it under TYPE_CHECKING."""

from typing import Annotated

from typing_extensions import TypedDict

from wf.records.models import RunId
from wf.records.parts.scalars import doc


class MergeDocument(TypedDict):
    """What `merge` prints once the source branch holds the run's work."""

    run_id: RunId
    branch: Annotated[str, doc("The run's branch.")]
    source_branch: Annotated[str | None, doc("The branch that holds the work now.")]
    commit: Annotated[str | None, doc("Where the merge left that branch; null if it held the work already.")]


class Worktree(TypedDict):
    """The worktree of a run or of a child run."""

    run_id: RunId
    path: Annotated[str, doc("Its directory.")]
    branch: Annotated[str, doc("The run's branch.")]


class KeptWorktree(Worktree):
    """A worktree that `clean` left."""

    code: Annotated[str, doc("A stable name for the reason, such as `unlanded_work` or `run_is_live`.")]
    reason: Annotated[str, doc("The reason, for people.")]


class CleanDocument(TypedDict):
    """What `clean` prints."""

    removed: list[Worktree]
    kept: list[KeptWorktree]
    deleted_runs: Annotated[list[str], doc("The top-level runs that `--older-than` deleted, with their child runs.")]
