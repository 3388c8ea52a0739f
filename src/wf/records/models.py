"""The shapes of records and events: the one source of validation, `schemas/` and the reference.

Records are plain dicts at run time. This module loads pydantic, so import it lazily or under TYPE_CHECKING.
"""

from typing import Annotated, Any, Literal, NotRequired, TypeAlias

from pydantic import Discriminator
from typing_extensions import TypedDict

from wf.records.parts import output as facts
from wf.records.parts.checkout import CheckoutObservation
from wf.records.parts.identity import Attempt, Invocation, NodeDescriptor, Timing
from wf.records.parts.lifecycle import FailureKind, Lifecycle, ProviderFailure, Retryable, SkipCause, SkipReason
from wf.records.parts.output import Diagnostics, Output
from wf.records.parts.scalars import Number, Timestamp, doc
from wf.records.parts.spend import Accounting, Binding, Effort, Spend, Tier, Tokens

__all__ = [
    "Attempt",
    "Binding",
    "CacheRecord",
    "CheckoutObservation",
    "Diagnostics",
    "EventEnvelope",
    "ExecutionMetadata",
    "ExecutionRecord",
    "Invocation",
    "Lifecycle",
    "NodeDescriptor",
    "NodePath",
    "Output",
    "PersistedEventData",
    "ProviderFailure",
    "RunId",
    "SkipCause",
    "Spend",
    "Timing",
    "Tokens",
]

RunId: TypeAlias = Annotated[str, doc("The run's id.")]
NodePath: TypeAlias = Annotated[str, doc("Where the node sits in the run, through includes, groups and fan-outs.")]
StaleDependencies: TypeAlias = Annotated[list[str], doc("The direct dependencies whose results changed.")]


class ExecutionMetadata(TypedDict):
    """One attempt of one node, without its output, diagnostics or whole session id."""

    runId: RunId
    path: NodePath
    node: NodeDescriptor
    invocation: Invocation
    attempt: Attempt
    binding: Binding
    timing: Timing
    spend: Spend
    accounting: Accounting
    lifecycle: Lifecycle


class ExecutionRecord(ExecutionMetadata):
    """One attempt of one node, at one point of its life."""

    output: NotRequired[Output]
    diagnostics: NotRequired[Diagnostics]
    sessionId: NotRequired[facts.SessionId]


class Replayed(TypedDict):
    """The earlier output stands, and the node does not run."""

    action: Literal["replayed"]
    output: Output


class Reset(TypedDict):
    """The node is `always_run`, so it runs again."""

    action: Literal["reset"]
    prior: Output


class Invalidated(TypedDict):
    """The earlier output is stale, so the node runs again."""

    action: Literal["invalidated"]
    prior: Output
    invalidatingDeps: StaleDependencies


class CacheRecord(TypedDict):
    """What a resumed run decided about a node that had completed."""

    runId: RunId
    path: NodePath
    node: NodeDescriptor
    cache: Annotated[Replayed | Reset | Invalidated, Discriminator("action"), doc("The decision.")]


class ModelUsage(TypedDict):
    """Present when the provider named the model that answered."""

    requested: NotRequired[Annotated[str, doc("The model that wf asked for.")]]
    resolved: Annotated[str, doc("The model that the provider named.")]


class PersistedEventData(TypedDict, total=False):
    """The `data` of a node row: seven groups of the record unchanged, then flat keys for simple readers."""

    node: NodeDescriptor
    invocation: Invocation
    attempt: Attempt
    binding: Binding
    timing: Timing
    spend: Spend
    accounting: Accounting
    type: Annotated[str, doc("The node's kind, with `bash` or `script` in place of `exec`.")]
    command: Annotated[str | None, doc("The command of an agent or loop; null for an inline prompt.")]
    runtime: Annotated[str, doc("A script's runtime.")]
    provider: Annotated[str, doc("The provider's name.")]
    model: Annotated[str, doc("The model that wf asked for.")]
    tier: Tier
    effort: Effort
    duration_ms: Annotated[Number, doc("Wall time.")]
    tokens: Tokens
    cost_usd: Annotated[Number, doc("The reported cost. Only `spend` says whether it is partial.")]
    stop_reason: Annotated[str, doc("Why the model stopped.")]
    num_turns: Annotated[Number, doc("Model turns taken.")]
    model_usage: ModelUsage
    error: Annotated[str, doc("What went wrong, for people.")]
    retryable: Retryable
    failure_kind: FailureKind
    provider_failure: Annotated[ProviderFailure, doc("The provider's account of the failure.")]
    reason: Annotated[SkipReason | Literal["stale_dependency"], doc("Why the node was skipped, or has to run again.")]
    cause: SkipCause
    expr: facts.Expr
    suspend_point: Annotated[str, doc("What a suspended node waits for.")]
    node_output: Annotated[str, doc("The stored output.")]
    node_output_truncated: facts.Truncated
    node_output_original_bytes: facts.OriginalBytes
    node_output_spill_path: facts.SpillPath
    structured_output: facts.Structured
    declared_fields: Annotated[list[str], doc("The first key of each declared path.")]
    declared_output_paths: facts.DeclaredPaths
    prior_output: Annotated[str, doc("The stored output that a reset or an invalidation set aside.")]
    prior_output_truncated: facts.Truncated
    prior_output_original_bytes: facts.OriginalBytes
    prior_output_spill_path: facts.SpillPath
    prior_structured_output: facts.Structured
    invalidating_deps: StaleDependencies
    aggregate: Annotated[bool, doc("The spend restates what other rows hold.")]
    iteration: facts.Iteration
    output_type: facts.OutputType
    status: facts.Status
    maxIterations: facts.MaxIterations
    session_source_node_id: facts.SessionSource
    session_fork_requested: facts.ForkRequested
    session_forked: facts.Forked
    background_tasks_incomplete: facts.BackgroundTasks
    child_run_id: facts.ChildRunId
    blocked_on_child_run_id: facts.BlockedOnChild
    fan_out: facts.FanOut
    identity: facts.Identity
    ordinal: facts.Ordinal
    approval_decision: facts.Decision
    mcp_unavailable: facts.McpUnavailable
    session_id: facts.SessionId


class EventEnvelope(TypedDict):
    """One row of a run's log. Readers skip the types and keys that they do not know."""

    id: Annotated[str, doc("Unique among all events.")]
    workflow_run_id: RunId
    event_type: Annotated[str, doc("What happened.")]
    step_index: Annotated[int | None, doc("Unused: wf writes null.")]
    step_name: Annotated[str | None, doc("The node's path; null for an event of the whole run.")]
    data: Annotated[dict[str, Any], doc("Depends on the type. On a node row it is the persisted event data.")]
    created_at: Annotated[Timestamp, doc("When the event was written.")]
    event_order: Annotated[int, doc("Counts from 1 within the run. The only key to sort by.")]
    schema_version: Annotated[int, doc("1. New keys and new event types do not raise it.")]
