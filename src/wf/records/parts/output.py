"""What a node produced, and the facts about it that only some kinds have."""

from typing import Annotated, Any, Literal, NotRequired, TypeAlias

from typing_extensions import TypedDict

from wf.records.parts.scalars import Number, doc

# The record and its row spell these keys differently, and mean the same by them.
Structured: TypeAlias = Annotated[Any, doc("The output as a JSON value. Null is a value.")]
DeclaredPaths: TypeAlias = Annotated[list[list[str]], doc("The fields that `output_format` declares, as key paths.")]
Truncated: TypeAlias = Annotated[bool, doc("The stored text is only the start of the output, and a marker.")]
OriginalBytes: TypeAlias = Annotated[Number, doc("The size of the whole output in UTF-8.")]
SpillPath: TypeAlias = Annotated[str, doc("The file that holds the whole output, if it could be written.")]
Iteration: TypeAlias = Annotated[Number, doc("The loop iteration, from 1.")]
OutputType: TypeAlias = Annotated[str, doc("The node's `output_type`.")]
Status: TypeAlias = Annotated[str, doc("A status of the node's own, such as how a wait ended.")]
MaxIterations: TypeAlias = Annotated[Number, doc("The loop's `max_iterations`.")]
SessionSource: TypeAlias = Annotated[str, doc("The node whose session this one continued.")]
ForkRequested: TypeAlias = Annotated[bool, doc("The provider was asked to continue a copy of the session.")]
Forked: TypeAlias = Annotated[bool, doc("The provider did continue a copy of the session.")]
BackgroundTasks: TypeAlias = Annotated[list[str], doc("The agent's background tasks that had not ended.")]
ChildRunId: TypeAlias = Annotated[str, doc("The child run that the node started.")]
BlockedOnChild: TypeAlias = Annotated[str, doc("The child run that has to move before this node can.")]
FanOut: TypeAlias = Annotated[bool, doc("The node ran once for each item.")]
Identity: TypeAlias = Annotated[str, doc("The fan-out item's identity, from a hash of its value.")]
Ordinal: TypeAlias = Annotated[Number, doc("The fan-out item's place in the list, from 0.")]
Decision: TypeAlias = Annotated[str, doc("How the gate was answered.")]
Expr: TypeAlias = Annotated[str, doc("The `when` condition that decided a skip.")]
SessionId: TypeAlias = Annotated[str, doc("The provider's whole session id. Transcripts and HTTP never show it.")]


class PersistedOutput(TypedDict):
    """What the row stores in place of the whole text."""

    text: Annotated[str, doc("At most 32,768 bytes of UTF-8.")]
    truncated: Truncated
    originalBytes: NotRequired[OriginalBytes]
    spillPath: NotRequired[SpillPath]


class Output(TypedDict):
    """A node's output."""

    text: Annotated[str, doc("The output as text.")]
    structured: NotRequired[Structured]
    declaredOutputPaths: NotRequired[DeclaredPaths]
    persisted: NotRequired[PersistedOutput]


class McpUnavailable(TypedDict):
    """MCP servers that the node asked for and ran without."""

    path: Annotated[str, doc("The MCP configuration file.")]
    reason: Annotated[Literal["provider_unsupported", "config_missing"], doc("Why it was not used.")]
    servers: NotRequired[Annotated[list[str], doc("The servers that the file names.")]]


class Diagnostics(TypedDict, total=False):
    """Facts that only some kinds of node have."""

    iteration: Iteration
    loopIterations: Annotated[Number, doc("How many iterations ran. Rows do not store it.")]
    outputType: OutputType
    command: Annotated[str, doc("The command to show in place of the node's own.")]
    status: Status
    maxIterations: MaxIterations
    sessionSourceNodeId: SessionSource
    sessionForkRequested: ForkRequested
    sessionForked: Forked
    backgroundTasksIncomplete: BackgroundTasks
    childRunId: ChildRunId
    blockedOnChildRunId: BlockedOnChild
    fanOut: FanOut
    identity: Identity
    ordinal: Ordinal
    approvalDecision: Decision
    expr: Expr
    mcpUnavailable: McpUnavailable
