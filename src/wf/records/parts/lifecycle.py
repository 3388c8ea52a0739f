"""How far an attempt got."""

from typing import Annotated, Literal, NotRequired, TypeAlias

from pydantic import Discriminator
from typing_extensions import TypedDict

from wf.records.parts.scalars import OnlyFalse, Timestamp, doc

FailureKind: TypeAlias = Annotated[
    Literal[
        "fatal",
        "transient",
        "unknown",
        "rate_limited",
        "overloaded",
        "timeout",
        "exec_failed",
        "output_contract",
        "max_iterations",
        "child_failed",
        "cancelled",
        "config",
    ],
    doc("What kind of failure it was. Retry goes by this, never by the error's text."),
]
FailureClass: TypeAlias = Literal[
    "auth", "quota_exhausted", "budget_exceeded", "misconfigured", "rate_limited", "overloaded", "transient", "unknown"
]
SkipReason: TypeAlias = Literal[
    "prior_success", "when_condition", "when_condition_parse_error", "trigger_rule", "timeout"
]
Retryable: TypeAlias = Annotated[OnlyFalse, doc("Present when no retry may follow.")]

# `class` is a keyword, so this one cannot use the class syntax.
ProviderFailure = TypedDict(
    "ProviderFailure",
    {
        "class": Annotated[FailureClass, doc("What kind of trouble the provider reported.")],
        "retryAfterMs": NotRequired[Annotated[int, doc("How long the provider asked to be left alone.")]],
        "resetAt": NotRequired[Annotated[Timestamp, doc("When the exhausted quota returns.")]],
        "evidence": Annotated[str, doc("What the provider said.")],
    },
)


class ConditionCause(TypedDict):
    """The node's `when` was false."""

    kind: Literal["condition"]
    expr: Annotated[str, doc("The condition.")]


class ConditionParseErrorCause(TypedDict):
    """The node's `when` could not be read."""

    kind: Literal["condition_parse_error"]
    expr: Annotated[str, doc("The condition.")]


class TimeoutCause(TypedDict):
    """The node timed out, and asked to be skipped if it did."""

    kind: Literal["timeout"]


class UpstreamFailedCause(TypedDict):
    """A node that this one depends on failed."""

    kind: Literal["upstream_failed"]
    origin: Annotated[str, doc("The node whose failure began it.")]


class UpstreamSkippedCause(TypedDict):
    """A node that this one depends on was skipped."""

    kind: Literal["upstream_skipped"]
    origin: Annotated[str, doc("The node that was skipped first.")]


SkipCause: TypeAlias = Annotated[
    ConditionCause | ConditionParseErrorCause | TimeoutCause | UpstreamFailedCause | UpstreamSkippedCause,
    Discriminator("kind"),
    doc("What led to the skip."),
]


class Started(TypedDict):
    """The attempt began."""

    status: Literal["started"]


class Completed(TypedDict):
    """The attempt succeeded."""

    status: Literal["completed"]


class Failed(TypedDict):
    """The attempt failed."""

    status: Literal["failed"]
    error: Annotated[str, doc("What went wrong, for people.")]
    retryable: NotRequired[Retryable]
    failureKind: NotRequired[FailureKind]
    providerFailure: NotRequired[Annotated[ProviderFailure, doc("The provider's account of the failure.")]]


class Skipped(TypedDict):
    """The node was passed over."""

    status: Literal["skipped"]
    reason: Annotated[SkipReason, doc("The rule that skipped it.")]
    cause: SkipCause


class Suspended(TypedDict):
    """The node is paused."""

    status: Literal["suspended"]
    point: Annotated[
        Literal["approval", "interactive_loop", "writeback", "child_workflow", "fan_out"] | Literal["wait"],
        doc("What it waits for."),
    ]


Lifecycle: TypeAlias = Annotated[
    Started | Completed | Failed | Skipped | Suspended, Discriminator("status"), doc("How far the attempt got.")
]
