"""Holds a dry run to what its fixture expects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from wf.language.diagnostics import closest
from wf.language.fixtures import Fixture
from wf.language.plan import Plan
from wf.language.walk import all_nodes
from wf.records.wording import first_line
from wf.runs.authoring.stubs import names_of, stub_names

if TYPE_CHECKING:
    from wf.records.authoring_documents import DryRunDocument, Step

REACHED = ("completed", "stubbed")
MOST_SUGGESTIONS = 20


def stub_problems(run: DryRunDocument) -> list[str]:
    return [*(f"There is no stub for '{name}'." for name in run["missingStubs"]), *run["stubErrors"]]


def stub_warnings(plan: Plan, run: DryRunDocument) -> Iterator[str]:
    known = stub_names(plan.graph) if run["unusedStubs"] else set()
    for number, key in enumerate(run["unusedStubs"]):
        if key in known:
            yield f"The stub '{key}' was not used."
        else:
            meant = closest(key, known) if number < MOST_SUGGESTIONS else None
            yield f"The stub '{key}' names no node that takes one." + (f" Did you mean '{meant}'?" if meant else "")
    for name in run["toleratedMissingStubs"]:
        yield f"There is no stub for '{name}'. One was made up, because it runs under `all_done`."


def unmet(fixture: Fixture, plan: Plan, run: DryRunDocument) -> list[str]:
    """Each expectation that the run did not meet. Empty if the fixture passes."""
    steps: dict[str, list[Step]] = {name: [] for site, node in all_nodes(plan.graph) for name in names_of(site, node)}
    named = (*(fixture.fail_node or ()), *fixture.reached, *fixture.not_reached, *fixture.resolved_text_contains)
    if unknown := [name for name in dict.fromkeys(named) if name not in steps]:
        return [f"The fixture names '{name}', which is no node of {plan.name}." for name in unknown]
    for step in run["trace"]:
        for name in _names(step):
            steps[name].append(step)
    problems = [] if fixture.expect == "failed" else stub_problems(run)
    return problems or [*_of_the_run(fixture, run), *_of_failures(fixture, run["trace"]), *_of_nodes(fixture, steps)]


def _names(step: Step) -> set[str]:
    return {step["nodeId"], step["site"], f".{step['site']}"}


def _of_the_run(fixture: Fixture, run: DryRunDocument) -> Iterator[str]:
    if run["outcome"] != fixture.expect:
        waiting = [step["site"] for step in run["trace"] if step["state"] == "paused"]
        why = run["error"] or (f"'{waiting[-1]}' has no answer. Give it a stub." if waiting else "")
        yield f"The run should be {fixture.expect}, but is {run['outcome']}. {why}".rstrip()
    if fixture.outcome not in (None, outcome := run["authoredOutcome"] or run["namedOutcome"]):
        yield f"The outcome should be {fixture.outcome}, but is {outcome or 'not set'}."
    for fragment in fixture.result_contains:
        if fragment not in (run["result"] or ""):
            yield f"The result should contain {fragment!r}, but is {first_line(run['result'] or '', 200)!r}."


def _of_failures(fixture: Fixture, trace: Sequence[Step]) -> Iterator[str]:
    if fixture.fail_node is None:
        return
    failed = {step["site"]: step for step in trace if step["state"] == "failed"}
    for site, step in failed.items():
        if _names(step).isdisjoint(fixture.fail_node):
            yield f"'{site}' failed, and `fail-node` does not list it: {step.get('reason')}"
    names = {name for step in failed.values() for name in _names(step)}
    yield from (f"'{name}' should fail, but did not." for name in fixture.fail_node if name not in names)


def _of_nodes(fixture: Fixture, steps: dict[str, list[Step]]) -> Iterator[str]:
    for name in fixture.reached:
        if not any(step["state"] in REACHED for step in steps[name]):
            yield f"'{name}' should be reached, but {_what_became_of(steps[name])}."
    for name in fixture.not_reached:
        if started := [step for step in steps[name] if step["state"] != "skipped"]:
            yield f"'{name}' should not be reached, but {_what_became_of(started)}."
    for name, fragments in fixture.resolved_text_contains.items():
        calls = [call for step in steps[name] for call in step["calls"]]
        texts = [text for call in calls for text in (call["text"], *call["bindings"].values())]
        for fragment in fragments:
            if not any(fragment in text for text in texts):
                found = f"is:\n{texts[0].rstrip()[:2000]}" if texts else f"the node {_what_became_of(steps[name])}."
                yield f"The text of '{name}' should contain {fragment!r}, but {found}"


def _what_became_of(steps: Sequence[Step]) -> str:
    if not steps:
        return "never had its turn"
    state, reason = steps[-1]["state"], steps[-1].get("reason")
    verb = state if state in ("completed", "failed", "paused") else f"was {state}"
    return f"{verb} ({first_line(reason, 200)})" if reason else verb
