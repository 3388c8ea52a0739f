"""How a run ended."""

from typing import Annotated, Any, Literal, NotRequired, TypeAlias

from pydantic import Discriminator
from typing_extensions import TypedDict

from wf.records.parts.lifecycle import SkipCause, SkipReason
from wf.records.parts.scalars import Number, doc

RunStatus: TypeAlias = Annotated[
    Literal["pending", "running", "paused", "completed", "failed", "cancelled"], doc("Where the run stands.")
]
Outcome: TypeAlias = Annotated[
    Literal["succeeded", "failed"] | None, doc("The workflow's own verdict, whatever the run's status.")
]
NodeState: TypeAlias = Annotated[
    Literal["pending", "running", "completed", "failed", "skipped"], doc("A suspended node counts as running.")
]


class NodeStanding(TypedDict):
    """Where a node stood when the run ended."""

    node_id: Annotated[str, doc("The node's path.")]
    state: NodeState
    error: NotRequired[Annotated[str, doc("Why it failed.")]]
    reason: NotRequired[Annotated[SkipReason, doc("The rule that skipped it.")]]
    cause: NotRequired[SkipCause]


class AvailableResult(TypedDict):
    """The run's result."""

    availability: Literal["available"]
    node_id: str
    value: Annotated[Any, doc("The node's structured output, or else its text.")]


class TruncatedResult(TypedDict):
    """A result too large for its row."""

    availability: Literal["truncated"]
    node_id: str
    spill_path: Annotated[str | None, doc("The file that holds it, if that could be written.")]
    original_bytes: Annotated[Number | None, doc("Its size in UTF-8.")]


class UnavailableResult(TypedDict):
    """Why the run has no result."""

    availability: Literal["unavailable"]
    node_id: Annotated[str | None, doc("Null if no node is known to give the result.")]
    reason: Literal["not_declared", "graph_unavailable", "node_not_completed", "output_not_persisted"]


class ArtifactFile(TypedDict):
    """A file that the run left."""

    path: Annotated[str, doc("Relative to the root.")]
    size: Annotated[int, doc("In bytes.")]
    metadata: NotRequired[Annotated[dict[str, Any], doc("What the node that wrote it recorded about it.")]]


class ArtifactLimitation(TypedDict):
    """Something that the list of files leaves out."""

    path: str
    kind: Literal["missing", "unreadable", "invalid_metadata", "link_excluded", "unsupported_entry", "root_unavailable"]
    code: NotRequired[Annotated[str, doc("The particular cause, such as `excluded_directory` or `entry_limit`.")]]


class Artifacts(TypedDict):
    """The artifacts directory when the run ended."""

    root: str | None
    files: list[ArtifactFile]
    limitations: list[ArtifactLimitation]


class TerminalRecord(TypedDict):
    """Stored in the event that ends a run."""

    run_id: str
    status: RunStatus
    outcome: Outcome
    error: Annotated[str | None, doc("Why the run did not complete.")]
    first_failed_node: Annotated[str | None, doc("Of the nodes still failed, the one whose last failure came first.")]
    nodes: list[NodeStanding]
    returns: Annotated[AvailableResult | TruncatedResult | UnavailableResult, Discriminator("availability")]
    artifacts: Artifacts
