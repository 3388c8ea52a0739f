"""Nodes that steer a run: groups, pauses, and calls to other files."""

from typing import Annotated, Any, Literal, Required

from pydantic import Field

from wf.language.syntax.common import BindingKeys, OutputKeys, RerunKeys, SandboxKeys
from wf.language.syntax.fields import LABEL_KEY, Count, Duration, KebabId, Keys, Model, Words, doc, either


class ModelKeys(Keys, total=False):
    provider: Annotated[Words, doc("The agent back end, or one whole `$INPUTS.name`.")]
    model: Annotated[
        Model, doc("A tier, an `@alias`, a model id, a list of aliases that ends in one of those, or `$INPUTS.name`.")
    ]


class LoopKeys(Keys, total=False):
    max_iterations: Required[Annotated[Count, doc("The node fails if no condition holds after this many iterations.")]]
    until: Annotated[Words, doc("Ends the loop when the output has this in `<promise>` tags, or as its last line.")]
    until_bash: Annotated[Words, doc("Ends the loop when this bash exits 0.")]
    fresh_context: Annotated[bool, doc("Starts a new session in each iteration.", default=False)]
    interactive: Annotated[bool, doc("Pauses for a person after each iteration.", default=False)]
    gate_message: Annotated[Words, doc("What an interactive loop asks. A template.")]
    signal_completes: Annotated[
        bool, doc("An interactive loop ends without pausing once a condition holds.", default=False)
    ]


class LoopGroup(LoopKeys, total=False):
    """A group's body, and when it ends."""

    nodes: Required[
        Annotated[list[Any], doc("The body. `$LOOP_PREV.id.output` reads the previous iteration.", min_length=1)]
    ]


class LoopGroupNode(RerunKeys, ModelKeys, SandboxKeys, total=False):
    """Runs a graph of nodes again and again until a condition holds."""

    loop_group: Required[Annotated[LoopGroup, doc("The body and the conditions.")]]
    timeout: Annotated[Duration, doc("Bounds each run of `until_bash`.")]


class Choice(Keys, total=False):
    """One answer that a person may give."""

    id: Required[Annotated[KebabId, doc("What the output holds when it is chosen.")]]
    label: Annotated[str, doc("What the person sees.")]


class OnReject(Keys, total=False):
    """Rework after a rejection, after which the gate asks again."""

    prompt: Required[Annotated[Words, doc("What to ask the agent. `$REJECTION_REASON` holds the person's text.")]]
    max_attempts: Annotated[int, doc("This many rejections cancel the run.", ge=1, le=10, default=3)]


class Approval(Keys, total=False):
    """What a gate asks, and what its answers do."""

    message: Required[Annotated[Words, doc("The question. A template.")]]
    capture_response: Annotated[bool, doc("Makes the approver's text the output.", default=False)]
    on_reject: Annotated[OnReject, doc("Has an agent rework and asks again, where a rejection would cancel the run.")]
    decisions: Annotated[list[Choice], doc("The answers to offer. The output is `{decision, text}`.", min_length=1)]


class ApprovalNode(RerunKeys, total=False):
    """Pauses until a person approves or rejects."""

    approval: Required[Annotated[Approval, doc("The question and its answers.")]]


class CancelNode(RerunKeys, total=False):
    """Ends the run as cancelled."""

    cancel: Required[Annotated[str, doc("The reason. A template.")]]


class Wait(Keys, total=False):
    """Exactly one of `duration_ms`, `until`, `until_bash`, `event` and `attention`."""

    duration_ms: Annotated[Duration, doc("Waits this long.")]
    until: Annotated[Words, doc("Waits until this UTC time, such as `2030-01-31T09:00:00Z`. A template.")]
    until_bash: Annotated[Words, doc("Waits until this command exits 0.")]
    every: Annotated[Duration, doc("How often `until_bash` runs.", default="1m")]
    event: Annotated[Words, doc("Waits for `wf signal` with this name. A template.")]
    deadline_ms: Annotated[Duration, doc("How long to wait for `event` or `until_bash`.")]
    attention: Annotated[Words, doc("Waits for an answer to this question. A template.")]
    form: Annotated[
        Literal["message", "approval", "select", "multi_select"], doc("The kind of answer.", default="message")
    ]
    options: Annotated[
        Annotated[list[Choice], Field(min_length=1)] | str,
        either("a list of {id, label} whose ids are lower-case words joined by hyphens, or one output reference"),
        doc("The choices of a select form, or one whole output reference that gives them."),
    ]
    labels: Annotated[
        dict[Annotated[str, Field(pattern=LABEL_KEY)], str], doc("Templates that are stored with the question.")
    ]


class WaitNode(OutputKeys, SandboxKeys, total=False):
    """Pauses for a time, an event or an answer. The pause survives a restart."""

    wait: Required[Annotated[Wait, doc("What to wait for.")]]


class IncludeNode(OutputKeys, BindingKeys, total=False):
    """Runs another file's nodes as part of this run, under the ids `<id>__<their id>`."""

    include: Required[Annotated[str, doc("A workflow's exact name, or a relative path that ends in `.yaml`.")]]


class WorkflowNode(OutputKeys, BindingKeys, total=False):
    """Runs another workflow as a child run. Its output is the child's result."""

    workflow: Required[Annotated[str, doc("A workflow's name, or a relative path that ends in `.yaml`.")]]
    input: Annotated[str, doc("The child's `$ARGUMENTS`. A template.")]
    isolation: Annotated[
        Literal["inherit", "worktree"], doc("`worktree` gives the child a checkout of its own.", default="inherit")
    ]
