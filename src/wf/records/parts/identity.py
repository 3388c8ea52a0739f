"""Which node ran, and which execution of it a record is about."""

from typing import Annotated, Literal, NotRequired, TypeAlias

from pydantic import Discriminator
from typing_extensions import TypedDict

from wf.records.parts.checkout import CheckoutObservation
from wf.records.parts.scalars import Number, OnlyTrue, Timestamp, doc

NodeId: TypeAlias = Annotated[str, doc("The node's id in its workflow.")]


class InlineSource(TypedDict):
    """A prompt written in the workflow."""

    kind: Literal["inline"]


class CommandSource(TypedDict):
    """A prompt read from a command file."""

    kind: Literal["command"]
    name: Annotated[str, doc("The command's name.")]


class AgentNode(TypedDict):
    """A `prompt` or `command` node."""

    id: NodeId
    kind: Literal["agent"]
    source: Annotated[InlineSource | CommandSource, Discriminator("kind")]


class ExecNode(TypedDict):
    """A `bash` or `script` node."""

    id: NodeId
    kind: Literal["exec"]
    runtime: Annotated[Literal["sh", "bun", "uv"], doc("What runs the source; `sh` is a `bash` node.")]


class LoopNode(TypedDict):
    """An agent that is prompted turn after turn."""

    id: NodeId
    kind: Literal["loop"]
    command: NotRequired[Annotated[str, doc("The command that holds the prompt, unless it is inline.")]]


class LoopGroupNode(TypedDict):
    """A graph of nodes that repeats."""

    id: NodeId
    kind: Literal["loop_group"]


class GateNode(TypedDict):
    """A question for a person."""

    id: NodeId
    kind: Literal["gate"]


class HaltNode(TypedDict):
    """A node that cancels the run."""

    id: NodeId
    kind: Literal["halt"]


class WaitNode(TypedDict):
    """A pause that ends at a time or on a signal."""

    id: NodeId
    kind: Literal["wait"]


class WorkflowNode(TypedDict):
    """A child run."""

    id: NodeId
    kind: Literal["workflow"]
    fanOut: NotRequired[Annotated[OnlyTrue, doc("It starts one child run for each item.")]]


class FanOutNode(TypedDict):
    """A node or an included workflow that runs once for each item, inside this run."""

    id: NodeId
    kind: Literal["compose_fan_out"]


class FanOutInstanceNode(TypedDict):
    """One item of a `compose_fan_out`."""

    kind: Literal["compose_fan_out_instance"]
    id: NodeId


NodeDescriptor: TypeAlias = Annotated[
    AgentNode
    | ExecNode
    | LoopNode
    | LoopGroupNode
    | GateNode
    | HaltNode
    | WaitNode
    | WorkflowNode
    | FanOutNode
    | FanOutInstanceNode,
    Discriminator("kind"),
    doc("The node's id and kind."),
]


class LoopFrame(TypedDict):
    """One iteration of one loop group."""

    groupId: Annotated[str, doc("The loop group.")]
    iteration: Annotated[int, doc("Counts from 1.")]


class Invocation(TypedDict):
    """One logical execution of a node. Retries and resumes keep it; the next loop-group iteration gets a new one."""

    id: Annotated[str, doc("A UUID.")]
    startedAt: Annotated[Timestamp, doc("When the node was first reached.")]
    loopPath: Annotated[list[LoopFrame], doc("The enclosing loop groups, outermost first.")]
    checkoutStart: NotRequired[Annotated[CheckoutObservation, doc("The checkout before the first attempt.")]]


class Attempt(TypedDict):
    """One try within an invocation."""

    id: Annotated[str, doc("A UUID.")]
    startedAt: Annotated[Timestamp, doc("When this try began.")]
    checkoutStart: NotRequired[Annotated[CheckoutObservation, doc("The checkout before this try.")]]


class Timing(TypedDict):
    """When the work began and how long it took."""

    startedAt: Annotated[Timestamp, doc("The start that `durationMs` counts from.")]
    durationMs: NotRequired[Annotated[Number, doc("Wall time, once the node has finished or suspended.")]]
