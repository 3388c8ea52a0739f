"""Which provider served a node, and what it reported."""

from typing import Annotated, Literal, NotRequired, TypeAlias

from pydantic import Discriminator
from typing_extensions import TypedDict

from wf.records.parts.scalars import Number, OnlyTrue, doc

Tier: TypeAlias = Annotated[Literal["small", "medium", "large"], doc("The tier that chose the model.")]
Effort: TypeAlias = Annotated[
    Literal["minimal", "low", "medium", "high", "xhigh", "max", "ultra", "persistent"],
    doc("The reasoning effort asked for."),
]
Accounting: TypeAlias = Annotated[
    Literal["node", "aggregate", "instance", "amendment"],
    doc("`node` if the spend is the row's own. The others restate spend that other rows hold."),
]


class Tokens(TypedDict):
    """Token counts."""

    input: Annotated[Number, doc("Tokens sent, cached ones included.")]
    output: Annotated[Number, doc("Tokens generated.")]
    cacheRead: NotRequired[Annotated[Number, doc("Input read from the prompt cache.")]]
    cacheWrite: NotRequired[Annotated[Number, doc("Input written to the prompt cache.")]]
    cachePartial: NotRequired[Annotated[OnlyTrue, doc("The cache counts are lower bounds.")]]
    total: NotRequired[Annotated[Number, doc("The provider's own total. Sums leave it out.")]]
    cost: NotRequired[Annotated[Number, doc("The provider's own price for these tokens. Sums leave it out.")]]


class Unavailable(TypedDict):
    """A measurement without a value."""

    source: Literal["unavailable"]
    reason: Annotated[
        Literal["unsupported", "not_reported", "unknown", "not_applicable", "invalid", "incomplete"],
        doc("Why. Only `incomplete` affects totals: it makes their tokens unknown."),
    ]


class ReportedText(TypedDict):
    """Text that the provider reported."""

    source: Literal["provider"]
    value: str


class ReportedNumber(TypedDict):
    """A number that the provider reported."""

    source: Literal["provider"]
    value: Number


class ReportedTokens(TypedDict):
    """Token counts that the provider reported."""

    source: Literal["provider"]
    value: Tokens


class ReportedCost(TypedDict):
    """A cost that the provider reported."""

    source: Literal["provider"]
    value: Annotated[Number, doc("US dollars.")]
    partial: NotRequired[Annotated[OnlyTrue, doc("Only some calls were priced, so this is a lower bound.")]]


class Spend(TypedDict):
    """What the attempt used. Nothing is estimated."""

    tokens: Annotated[ReportedTokens | Unavailable, Discriminator("source"), doc("Tokens used.")]
    costUsd: Annotated[ReportedCost | Unavailable, Discriminator("source"), doc("Money spent.")]
    stopReason: Annotated[ReportedText | Unavailable, Discriminator("source"), doc("Why the model stopped.")]
    numTurns: Annotated[ReportedNumber | Unavailable, Discriminator("source"), doc("Model turns taken.")]


class ModelBinding(TypedDict):
    """The model asked for, and the one that answered."""

    requested: NotRequired[Annotated[str, doc("The model that wf asked for.")]]
    resolved: Annotated[ReportedText | Unavailable, Discriminator("source"), doc("The model that the provider named.")]


class Binding(TypedDict):
    """The provider, model and session. Empty for a node that has no provider."""

    provider: NotRequired[Annotated[str, doc("The provider's name.")]]
    model: NotRequired[ModelBinding]
    tier: NotRequired[Tier]
    effort: NotRequired[Effort]
    sessionPreview: NotRequired[Annotated[str, doc("The first 8 characters of the session id.")]]
    sessionOrigin: NotRequired[
        Annotated[
            Literal["fresh", "resumed", "resume-failed-cold"],
            doc("How the session began. `resume-failed-cold` is a fresh one after a resume did not work."),
        ]
    ]
