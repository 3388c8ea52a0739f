"""What both kinds of fan-out share: their items, and how their results are joined."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from wf.engine.base.failures import NodeError
from wf.engine.base.outputs import Output, capped, json_output
from wf.engine.context.attempt import Attempt
from wf.language.plan import Action, FanOut, Json
from wf.language.values import parse_json
from wf.language.walk import outputs_read_in
from wf.records.traces import RESULT_OF, Trace
from wf.records.wording import excerpt

MOST_ITEMS = 100_000


class FailedItem(NamedTuple):
    error: str
    status: str = "failed"


def items_of(attempt: Attempt[Action], fan_out: FanOut) -> list[Json]:
    text = attempt.reader.text(fan_out.items)
    try:
        items = parse_json(text)
    except ValueError as error:
        raise NodeError(
            "config", f"fan_out.items is not a JSON array ({error}); it begins {excerpt(text, 60)!r}."
        ) from error
    if not isinstance(items, list):
        raise NodeError("config", f"fan_out.items is not a JSON array; it begins {excerpt(text, 60)!r}.")
    if len(items) > MOST_ITEMS:
        raise NodeError("config", f"fan_out.items has {len(items):,} items, over the limit of {MOST_ITEMS:,}.")
    return items


def handed_down(dependencies: Trace, fan_out: FanOut | None) -> Trace:
    """What each item depends on. Of the node that made the list it reads only its own item, and the files."""
    listers = {RESULT_OF + ref.node for ref in outputs_read_in(fan_out)}
    return {name: value for name, value in dependencies.items() if name not in listers}


def joined(attempt: Attempt[Action], fan_out: FanOut, results: Sequence[Output | FailedItem | None]) -> Output:
    """The results in item order. One is None only if a budget kept its item from starting."""
    attempt.run.budgets.fail_if_refused()
    failures = [(index, each) for index, each in enumerate(results) if isinstance(each, FailedItem)]
    if failures:
        index, first = failures[0]
        tally = f"{len(failures)} of {len(results)} items did not complete. Item {index}: {first.error}"
        if fan_out.join == "all_success":
            raise NodeError("child_failed", tally)
        attempt.notice(tally)
    values = []
    for result in results:
        assert result is not None
        values.append(result.value() if isinstance(result, Output) else {"archon_failed": True, **result._asdict()})
    return capped(json_output(values), attempt.run.spills, attempt.path)
