"""What `stats` prints with `--json`. This module loads pydantic."""

from typing import Annotated, Literal, NotRequired

from typing_extensions import TypedDict

from wf.records.parts.scalars import Number, Timestamp, doc
from wf.records.rates import Verdict


class Rate(TypedDict):
    """From 0 to 1, with its 95% confidence interval."""

    rate: Number
    low: Number
    high: Number


class StatsRow(TypedDict):
    """It has the keys of its grouping. A row of a node or of a version also has `workflow`."""

    workflow: NotRequired[str]
    model: NotRequired[Annotated[str, doc("The model that answered, else the one asked for, else `(PROVIDER)`.")]]
    node: NotRequired[Annotated[str, doc("Its path, as `each[].lint` in a fan-out and `CALLER/NODE` in a child run.")]]
    version: NotRequired[Annotated[str, doc("The start of the digest of the frozen source.")]]
    day: NotRequired[Annotated[str, doc("The local date on which the runs began.")]]
    runs: Annotated[int, doc("Top-level runs.")]
    completed: Annotated[int, doc("Those that completed; by node, those in which the node did.")]
    failed: Annotated[int, doc("Those that failed; by node, those in which the node did.")]
    flaky: NotRequired[Annotated[int, doc("By node: those in which it failed, then passed with the same trace.")]]
    tokens_in: Number
    tokens_out: Number
    tokens_partial: Annotated[bool, doc("Some count was lost, so the tokens are lower bounds.")]
    cost_usd: Annotated[Number | None, doc("The reported costs; null if there were none.")]
    cost_partial: Annotated[bool, doc("`cost_usd` leaves out some call.")]
    estimated_cost_usd: Annotated[Number | None, doc("With the list price of the other calls.")]
    unpriced_calls: Annotated[int, doc("How many calls the estimate leaves out, in whole or in part.")]
    median_ms: Annotated[Number | None, doc("Without pauses: of a run, of a node's invocation or of a model's call.")]
    p95_ms: Annotated[Number | None, doc("The 95th percentile of the same.")]
    first_run_at: NotRequired[Timestamp]
    success: NotRequired[Annotated[Rate | None, doc("Of the runs that completed or failed, those that completed.")]]
    outcome: NotRequired[Annotated[Rate | None, doc("Of the runs with an outcome, those with `succeeded`.")]]
    verdict: NotRequired[
        Annotated[Verdict | None, doc("Against the version before: how often it completes without a failed outcome.")]
    ]


class StatsDocument(TypedDict):
    """What `stats` prints."""

    by: Literal["workflow", "model", "node", "version", "day"]
    rows: list[StatsRow]
    unreadable: Annotated[list[str], doc("The runs that are left out, being damaged or from a newer wf.")]
