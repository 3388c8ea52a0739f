"""Answers from stubs wherever the engine would reach outside, and notes what it was asked."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from wf.engine.base.failures import NodeError, Skip
from wf.engine.base.outputs import Output, Session, Turn, as_json, json_output
from wf.engine.context.attempt import Attempt, Effect, World
from wf.engine.context.references import Reader
from wf.engine.nodes.fan_out import FailedItem, items_of, joined
from wf.engine.work.pauses import outcome_in, unheeded_outcome
from wf.host.files.folders import sources_folder
from wf.language.compiler import compile_child
from wf.language.fixtures import EXIT_CODE, FAILS, PAUSE, TIMEOUT, Fixture, is_directive
from wf.language.inputs import check_inputs
from wf.language.plan import NOTHING, Action, Agent, Child, Exec, Json, Loop, LoopGroup, Plan, PollingWait, Schema
from wf.language.values import canonical, parse_json, schema_errors
from wf.providers.catalog import capabilities
from wf.records.node_states import LoopKey
from wf.runs.authoring.answers import message_from, usual_answer
from wf.runs.authoring.placeholders import Placeholders
from wf.runs.authoring.resolved_text import resolved_bindings, resolved_code
from wf.runs.authoring.stubs import CHECK, GATE, NO_STUB, Stubs

MOST_ANSWERS = 200
"""An answer lets a loop go past `max_iterations`, so one that is always the same could keep it going for ever."""


class Call(NamedTuple):
    """`kind` is `prompt`, `code`, `until_bash`, `question`, `wait` or `workflow`."""

    kind: str
    text: str
    bindings: Mapping[str, str] = NOTHING


class StubbedWorld(World):
    makes_files = False

    def __init__(self, plan: Plan, fixture: Fixture, default_stubs: bool) -> None:
        self._plan, self._runs_code, self._makes_up = plan, fixture.exec_code, default_stubs
        self.stubs = Stubs(fixture.stubs)
        self.calls: defaultdict[tuple[str, LoopKey], list[Call]] = defaultdict(list)
        self.stubbed: set[tuple[str, LoopKey]] = set()
        self._answers: defaultdict[str, int] = defaultdict(int)

    @cached_property
    def _placeholders(self) -> Placeholders:
        return Placeholders(self._plan.graph)

    def expect(self, providers: Collection[str]) -> None:
        """None is ever called."""

    async def agent(self, attempt: Attempt[Action], prompt: str, call: Effect[Turn]) -> Turn:
        action = attempt.node.action
        assert isinstance(action, Agent | Loop)
        bindings = resolved_bindings(attempt)
        if action.settings.system_prompt:
            bindings["systemPrompt"] = attempt.reader.text(action.settings.system_prompt)
        self._note(attempt, Call("prompt", prompt, bindings))
        session = Session(attempt.binding["provider"], "stubbed")
        return Turn(self._output(attempt, self.stubs.take(attempt), attempt.node.schema), session)

    async def step(self, attempt: Attempt[Exec], run: Effect[Output | Skip]) -> Output | Skip:
        action = attempt.action
        self._note(attempt, Call("code", resolved_code(action.commands, attempt.reader), resolved_bindings(attempt)))
        stub = self.stubs.take(attempt)
        if stub is NO_STUB and self._runs_code and not action.in_tmux:
            return await run()
        if action.skip_on_timeout and is_directive(stub) and TIMEOUT in stub:
            return Skip("timeout", {"kind": "timeout"})
        return self._output(attempt, stub.removesuffix("\n") if isinstance(stub, str) else stub, attempt.node.schema)

    async def check(self, attempt: Attempt[Action], reader: Reader, run: Effect[int]) -> int:
        action = attempt.node.action
        assert isinstance(action, Loop | LoopGroup | PollingWait)
        command = action.until_bash if isinstance(action, PollingWait) else action.control.until_bash
        self._note(attempt, Call("until_bash", resolved_code([command] if command else [], reader)))
        stub = self.stubs.take(attempt, CHECK)
        if stub is NO_STUB:
            is_run = self._runs_code and attempt.node.dialect == "wf" and not isinstance(action, PollingWait)
            return await run() if is_run else 0
        self._fail_if_told(attempt, stub)
        if not isinstance(stub, bool):
            raise self.stubs.misfit(attempt, "must be true or false", CHECK)
        return 0 if stub else 1

    async def answer(
        self, attempt: Attempt[Action], pause: Mapping[str, Any], wait: Effect[dict[str, Any]]
    ) -> dict[str, Any]:
        asked = pause["message"] if "form" in pause else pause.get("event", pause["resume_at"])
        self._note(attempt, Call("question" if "form" in pause else "wait", asked))
        part = GATE if pause["kind"] == "interactive_loop" else ""
        stub = self.stubs.take(attempt, part)
        if stub is NO_STUB and (self._makes_up or pause["kind"] not in ("attention", "event")):
            stub = usual_answer(pause)
        if stub is NO_STUB or stub == {PAUSE: True}:
            return await wait()
        self.stubbed.add((attempt.path, attempt.scope.loop_key))
        self._answers[attempt.path] += "form" in pause
        if self._answers[attempt.path] > MOST_ANSWERS:
            raise NodeError("config", f"'{attempt.node.id}' was answered {MOST_ANSWERS} times, and its loop goes on.")
        try:
            return message_from(stub, pause)
        except ValueError as error:
            raise self.stubs.misfit(attempt, str(error), part) from None

    async def children(self, attempt: Attempt[Child], run: Effect[Output]) -> Output:
        action, reader = attempt.action, attempt.reader
        inputs = {name: as_json(reader.bound(binding)) for name, binding in action.inputs.items()}
        plan, fan_out = _plan_of_child(attempt, action), action.fan_out
        if fan_out is None:
            return self._child_run(attempt, plan, reader.text(action.message) if action.message else "", inputs)
        results: list[Output | FailedItem] = []
        for index, item in enumerate(items_of(attempt, fan_out)):
            given = {**inputs, fan_out.item_name: item} if fan_out.item_name else inputs
            try:
                results.append(self._child_run(attempt, plan, canonical(item), given, index))
            except NodeError as error:
                results.append(FailedItem(error.message))
        return joined(attempt, fan_out, results)

    def _child_run(
        self,
        attempt: Attempt[Action],
        plan: Plan | None,
        message: str,
        inputs: Mapping[str, Json],
        item: int | None = None,
    ) -> Output:
        self._note(attempt, Call("workflow", message, {name: canonical(value) for name, value in inputs.items()}))
        schema = None
        if plan is not None:
            if not self._makes_up:  # A made-up value knows nothing of the type that a child will want.
                check_inputs(plan, inputs, from_text=True)
            ends = (plan.graph.returns,) if plan.graph.returns else plan.graph.sinks
            schema = plan.graph.nodes[ends[0]].schema if len(ends) == 1 else None
        stub = self.stubs.take(attempt, item=item)
        output = self._output(attempt, stub, schema)
        field = plan.outcome_field if plan else None
        if outcome_in(output.structured, field) == "failed" and (problem := unheeded_outcome(attempt, field)):
            raise NodeError("child_failed", problem)
        return json_output(stub) if schema is None and isinstance(stub, dict | list) else output

    def _note(self, attempt: Attempt[Action], call: Call) -> None:
        self.calls[attempt.path, attempt.scope.loop_key].append(call)

    def _output(self, attempt: Attempt[Action], stub: Json, schema: Schema | None) -> Output:
        is_made_up = stub is NO_STUB
        if is_made_up:
            stub = self._made_up(attempt, schema)
        self.stubbed.add((attempt.path, attempt.scope.loop_key))
        self._fail_if_told(attempt, stub)
        if schema is None:
            return Output("" if stub is None else canonical(stub))
        value = _value_in(stub, schema)
        if problems := schema_errors(schema.document, value):
            origin = "was made up, and " * is_made_up
            raise self.stubs.misfit(attempt, f"{origin}does not match output_format: {'; '.join(problems[:5])}")
        return json_output(value, schema.paths)

    def _made_up(self, attempt: Attempt[Action], schema: Schema | None) -> Json:
        node = attempt.node
        if not self._makes_up:
            if node.trigger_rule != "all_done":
                self.stubs.missing[node.id] = None
                raise NodeError("config", f"There is no stub for '{node.id}'.")
            self.stubs.tolerated[node.id] = None
        return self._placeholders.output_of(node, schema and schema.document)

    def _fail_if_told(self, attempt: Attempt[Action], stub: Json) -> None:
        """The failure is `fatal`, so that no time goes into retrying it."""
        if not is_directive(stub):
            return
        if PAUSE in stub:
            raise self.stubs.misfit(attempt, f"has `{PAUSE}`, which only gates and waits take")
        if TIMEOUT in stub:
            raise NodeError("fatal", "Timed out.")
        if isinstance(attempt.node.action, Exec):
            attempt.log("node_exited", {"exit_code": stub.get(EXIT_CODE, 1)})
        raise NodeError("fatal", stub.get(FAILS) or f"The command exited with code {stub[EXIT_CODE]}.")


def _value_in(stub: Json, schema: Schema) -> Json:
    """Text stands for the JSON that it spells, unless the schema asks for text."""
    if not isinstance(stub, str) or not schema_errors(schema.document, stub):
        return stub
    try:
        return parse_json(stub)
    except ValueError:
        return stub


def _plan_of_child(attempt: Attempt[Action], action: Child) -> Plan | None:
    """None for a workflow that only the run itself would write."""
    run = attempt.run
    frozen = f"{sources_folder(run.services.home)}/{run.launch.source}"
    return compile_child(
        action.target, action.origin, run.places, capabilities, frozen, run.cwd, run.launch.overrides
    ).plan
