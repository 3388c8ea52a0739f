"""The documents that commands print with `--json`. Any of them may gain keys.

This module loads pydantic, so import it lazily or under TYPE_CHECKING.
"""

from typing import Annotated, Any, Literal, NotRequired, TypeAlias

from typing_extensions import TypedDict

from wf.records.models import CheckoutObservation, EventEnvelope, ExecutionMetadata, NodePath, RunId, SkipCause
from wf.records.parts.scalars import Number, OnlyFalse, Timestamp, doc
from wf.records.parts.terminal import NodeState, Outcome, RunStatus, TerminalRecord

WorkflowName: TypeAlias = Annotated[str, doc("The workflow's name.")]


class TerminalGraph(TypedDict):
    """What the terminal record has to know of the workflow."""

    node_ids: Annotated[list[str], doc("The top-level nodes.")]
    returns: NotRequired[Annotated[str | None, doc("The node whose output is the run's result.")]]


class SpentSoFar(TypedDict, total=False):
    """Lower bounds that include unfinished loops and child runs. Present only while they exceed the totals."""

    tokens: Annotated[Number, doc("Input and output together.")]
    cost_usd: Annotated[Number, doc("The sum of the reported costs.")]
    estimated_cost_usd: Annotated[Number, doc("With the list price of the other calls.")]


class RunMetadata(TypedDict, total=False):
    """Totals cover every attempt, failed ones too. A total that nobody reported is absent."""

    total_cost_usd: Annotated[Number, doc("The sum of the reported costs.")]
    total_cost_partial: Annotated[bool, doc("Some call reported no cost, or only part, so this is a lower bound.")]
    estimated_cost_usd: Annotated[Number, doc("The reported costs, plus the list price of the other calls.")]
    unpriced_calls: Annotated[int, doc("How many calls the estimate leaves out, in whole or in part.")]
    total_tokens_in: Annotated[Number | None, doc("Tokens sent, cached ones included; null if unknown.")]
    total_tokens_out: Annotated[Number | None, doc("Tokens generated; null if unknown.")]
    total_cache_read_tokens: Annotated[Number | None, doc("Input read from the prompt cache; null if unknown.")]
    total_cache_write_tokens: Annotated[Number | None, doc("Input written to the prompt cache; null if unknown.")]
    total_cache_partial: Annotated[bool | None, doc("The cache totals are lower bounds.")]
    total_tokens_unknown: Annotated[bool, doc("Some attempt's count was lost, so there are no token totals.")]
    spent_so_far: SpentSoFar
    named_outcome: Annotated[str, doc("What `returns.outcome` gave, if neither `succeeded` nor `failed`.")]
    forked_from: Annotated[str, doc("The run that this one is a fork of. Totals leave out what that one spent.")]
    pause_requested: Annotated[bool, doc("True from `wf pause` until `wf resume`.")]
    key: Annotated[str, doc("The key that it was started with.")]
    terminal_graph: TerminalGraph


class RunRow(TypedDict):
    """A run, without its nodes."""

    id: RunId
    workflow_name: WorkflowName
    status: RunStatus
    outcome: Outcome
    user_message: Annotated[str, doc("The message that the run was started with.")]
    metadata: RunMetadata
    started_at: Annotated[Timestamp, doc("When the run was created.")]
    completed_at: Annotated[Timestamp | None, doc("When it ended; null until then.")]
    last_activity_at: Annotated[Timestamp | None, doc("When it last recorded anything.")]
    working_path: Annotated[str | None, doc("The directory in which its nodes run.")]
    output_root: Annotated[str | None, doc("The directory that holds its artifacts and logs.")]
    parent_run_id: Annotated[str | None, doc("The run whose `workflow` node started this one.")]
    adopted_from_run_id: Annotated[str | None, doc("The run whose checkout this one took over.")]
    checkout_baseline: Annotated[CheckoutObservation | None, doc("The checkout before the first node.")]


class Pause(TypedDict):
    """Something that a run is waiting for."""

    run_id: Annotated[str, doc("The run that waits, which may be a child run.")]
    path: NodePath
    occurrence: Annotated[str, doc("Names this one pause, for `--occurrence`. Opaque.")]
    kind: Annotated[str, doc("What sort of pause it is.")]
    message: NotRequired[Annotated[str, doc("The question.")]]
    options: NotRequired[Annotated[list[Any], doc("The answers on offer.")]]
    event: NotRequired[Annotated[str, doc("The signal that ends the wait.")]]
    resume_at: NotRequired[Annotated[Timestamp, doc("When the wait ends by itself.")]]
    reason: NotRequired[Annotated[str, doc("Why an agent waits: whose quota is spent. For people.")]]


class Workspace(TypedDict):
    """The worktree that wf made for a run."""

    path: Annotated[str, doc("Its directory.")]
    branch: Annotated[str, doc("The run's branch.")]
    base_sha: Annotated[str, doc("The commit that the branch was cut from.")]
    source_branch: Annotated[str | None, doc("The branch that `wf merge` merges into.")]
    landed: Annotated[bool, doc("The branch has changes, and the source branch holds them all.")]


class NodeSummary(TypedDict):
    """Where a node stands, from its last row."""

    nodeId: NodePath
    state: NodeState
    retries: Annotated[int, doc("Starts that followed a failure of the same invocation, across resumes.")]
    startedAt: NotRequired[Annotated[Timestamp, doc("When its last attempt began.")]]
    durationMs: NotRequired[Annotated[Number, doc("How long that attempt took.")]]
    output: NotRequired[Annotated[str, doc("The stored output.")]]
    outputTruncated: NotRequired[Annotated[bool, doc("`output` is only the start; `wf output` prints the whole.")]]
    outputPreview: NotRequired[Annotated[str, doc("The first 200 characters, then `...` if there are more.")]]
    error: NotRequired[Annotated[str, doc("Why it failed.")]]
    blockedOnChildRunId: NotRequired[Annotated[str, doc("The child run that has to move before this node can.")]]
    dropped: NotRequired[Annotated[bool, doc("A resume removed the node or its item, so its state is only history.")]]
    cause: NotRequired[SkipCause]
    execution: NotRequired[ExecutionMetadata]


class OmittedArtifacts(TypedDict):
    """What `artifactFiles` leaves out."""

    internalFiles: Annotated[int, doc("How many files belong to wf itself.")]
    truncated: Annotated[bool, doc("There are more files than the list holds.")]
    unreadable: Annotated[list[str], doc("Paths that could not be listed.")]


class LeftBehind(TypedDict):
    """What the run has on disk now."""

    adopted_by: Annotated[list[str], doc("Runs that took over its checkout.")]
    artifactFiles: Annotated[list[str], doc("Up to 200 paths, relative to the artifacts directory.")]
    artifactFilesOmitted: OmittedArtifacts
    branch: NotRequired[Annotated[str, doc("The run's branch.")]]
    worktree: NotRequired[Annotated[str, doc("The run's worktree.")]]
    worktreeLive: NotRequired[Annotated[bool, doc("The worktree still exists.")]]
    adopted_from: NotRequired[Annotated[str, doc("The run whose checkout this one took over.")]]


class RunDocument(RunRow):
    """What `get`, `run`, `resume`, `fork`, `wait`, `pause`, `signal` and the answers print."""

    transcript_path: Annotated[str | None, doc("The JSONL transcript.")]
    terminal_record: Annotated[TerminalRecord | None, doc("How the run ended; null while it has not.")]
    children: Annotated[list[str], doc("The ids of its child runs.")]
    pending: Annotated[list[Pause], doc("What it and its child runs are waiting for.")]
    workspace: Annotated[Workspace | None, doc("Null for a run in the working directory.")]
    leave_behind: NotRequired[Annotated[LeftBehind, doc("Only without `--verbose`.")]]
    nodes: NotRequired[Annotated[list[NodeSummary], doc("With `--verbose`: every node that has a row.")]]
    parseWarnings: NotRequired[Annotated[list[Any], doc("With `--verbose`: the workflow's warnings, if any.")]]
    events: NotRequired[Annotated[list[EventEnvelope], doc("With `--events`: the whole log, in order.")]]


class RunsDocument(TypedDict):
    """What `runs` prints."""

    runs: Annotated[list[RunRow], doc("Newest first.")]
    total: Annotated[int, doc("How many runs match, before `--limit`.")]


class NodeOutlook(TypedDict):
    """What a resume would do with one node."""

    path: Annotated[str, doc("A node of a child run has its caller's path before its own.")]
    verdict: Annotated[Literal["keep", "run", "maybe"], doc("`maybe`: it depends on a node that runs.")]
    reasons: Annotated[list[str], doc("What has changed since it ran, or why it has no result. For people.")]


class OutlookDocument(TypedDict):
    """What `resume --dry-run` prints."""

    nodes: Annotated[list[NodeOutlook], doc("Each comes after those that it depends on.")]


class Owner(TypedDict):
    """The process that drives a run."""

    host: Annotated[str, doc("Its machine.")]
    pid: Annotated[int, doc("Its process id there.")]
    started_at: Annotated[Timestamp, doc("When it started.")]
    heartbeat_at: Annotated[Timestamp, doc("When it last showed that it is alive.")]


class TmuxWindow(TypedDict):
    """Where a `host: tmux` node runs."""

    socket: str
    session: str
    window_id: str


class ActiveNode(TypedDict):
    """An attempt in flight."""

    path: NodePath
    kind: Annotated[str, doc("The node's kind.")]
    attempt: Annotated[int, doc("Counts from 0.")]
    started_at: Annotated[Timestamp, doc("When the attempt began.")]
    elapsed_secs: Annotated[Number, doc("How long it has run.")]
    timeout_secs: NotRequired[Annotated[Number, doc("How long it may run.")]]
    remaining_secs: NotRequired[Annotated[Number, doc("Time left before the timeout; stops at 0.")]]
    pid: NotRequired[Annotated[int, doc("The node's process.")]]
    tmux: NotRequired[TmuxWindow]
    command: NotRequired[Annotated[str, doc("The command that is running.")]]
    index: NotRequired[Annotated[int, doc("That command's place in the node's list, from 1.")]]
    total: NotRequired[Annotated[int, doc("The length of that list.")]]


class RunActivity(TypedDict):
    """What one run is doing now."""

    id: RunId
    workflow_name: WorkflowName
    status: RunStatus
    liveness: Annotated[Literal["live", "abandoned"] | None, doc("Whether its owner is alive; null unless running.")]
    owner: Owner | None
    active: Annotated[list[ActiveNode], doc("Empty unless the run is live.")]
    pending: Annotated[list[Pause], doc("What it is waiting for.")]
    pause_requested: NotRequired[Annotated[bool, doc("True from `wf pause` until `wf resume`.")]]
    queued_for: Annotated[list[str], doc("Each `resource NAME` or `provider NAME` at which it waits its turn.")]


class StatusDocument(TypedDict):
    """What `status` prints."""

    runs: list[RunActivity]


class SteerDocument(TypedDict):
    """What `steer` prints."""

    ok: Literal[True]
    run_id: Annotated[str, doc("The run that the agent works in, which may be a child run.")]
    path: NodePath


class Diagnostic(TypedDict):
    """One problem in a workflow, a command or a configuration file."""

    severity: Annotated[Literal["error", "warning"], doc("An error stops the workflow from running.")]
    code: Annotated[str, doc("A stable name for this kind of problem.")]
    file: Annotated[str, doc("The file that has it.")]
    line: Annotated[int, doc("Counts from 1.")]
    column: Annotated[int, doc("Counts from 1.")]
    message: Annotated[str, doc("What is wrong, for people.")]


class ValidateDocument(TypedDict):
    """What `validate` prints."""

    ok: Annotated[bool, doc("There are no errors, and with `--strict` no warnings.")]
    diagnostics: list[Diagnostic]


class ErrorDocument(TypedDict):
    """What any command prints when it cannot do what was asked."""

    ok: OnlyFalse
    error: Annotated[str, doc("A stable code, such as `not_found`.")]
    message: Annotated[str, doc("What went wrong, for people.")]
    runId: NotRequired[Annotated[str, doc("The run that was asked for.")]]
