"""Gives references their values, as one node sees them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, assert_never

from wf.engine.base.failures import spelled, unresolved
from wf.engine.base.outputs import ABSENT, NO_VALUE, Output, Value, as_json, as_text
from wf.engine.context.scope import Scope
from wf.language.plan import (
    NOTHING,
    Binding,
    Constant,
    Directive,
    ExecutionRef,
    Frame,
    InputRef,
    JinjaTemplate,
    Json,
    Node,
    OutputRef,
    Ref,
    Text,
    VariableRef,
)
from wf.language.values import parse_json
from wf.records.history import Entry
from wf.records.wording import excerpt

FENCED_BLOCK = re.compile(r"```[^\n`]*\n(.*?)```", re.DOTALL)


class Reader:
    sees_as_traced = False

    def __init__(
        self, scope: Scope, frames: tuple[Frame, ...] = (), variables: Mapping[str, Any] = NOTHING, strict: bool = False
    ) -> None:
        """`strict` refuses to read a node that did not complete as empty text."""
        self.scope, self.frames, self.strict = scope, frames, strict
        self.variables = {**scope.variables, **variables} if variables else scope.variables

    def value(self, ref: Ref) -> Value:
        if isinstance(ref, OutputRef):
            return self._output(ref)
        if isinstance(ref, InputRef):
            return self.input(ref.name)
        if isinstance(ref, VariableRef):
            return self._variable(ref)
        if isinstance(ref, ExecutionRef):
            return self._execution_fact(ref)
        assert_never(ref)

    def text(self, text: Text, escape: Callable[[str], str] = str) -> str:
        if isinstance(text, JinjaTemplate):
            return self._jinja(text)
        return "".join([part if isinstance(part, str) else escape(as_text(self.value(part))) for part in text.parts])

    def prompt(self, text: Text, node: Node) -> str:
        """What goes to the node's agent. Of the secrets that references bring in, it gets those that the node lists."""
        run = self.scope.run
        written = [text.source] if isinstance(text, JinjaTemplate) else [p for p in text.parts if isinstance(p, str)]
        known = "\0".join((*written, run.cwd, run.folders.artifacts, run.folders.state))
        return run.masker.without(node.secrets, known).mask(self.text(text))

    def bound(self, binding: Binding) -> Value:
        """The typed value of a `with` entry."""
        if isinstance(binding, Constant):
            return binding.value
        if isinstance(binding, Directive):
            entry = self.scope.lookup(binding.source.node)
            if entry is not None and entry.state != "skipped":
                return self.value(binding.source)
            if binding.if_skipped is None:
                raise unresolved(binding.source, "that node was skipped, and the binding has no `if_skipped`")
            return NO_VALUE if binding.if_skipped.value == "" else binding.if_skipped.value
        if len(binding.parts) == 1 and not isinstance(binding.parts[0], str):
            value = self.value(binding.parts[0])
            return value.value() if isinstance(value, Output) and value.size is None else value
        return self.text(binding)

    def input(self, name: str) -> Value:
        for depth in reversed(range(len(self.frames))):
            if name in self.frames[depth]:
                return type(self)(self.scope, self.frames[:depth], self.variables).bound(self.frames[depth][name])
        if name not in self.scope.inputs:
            raise unresolved(InputRef(name), "no value was given for that input")
        return self.scope.inputs[name]

    def inputs(self) -> Mapping[str, Value]:
        if not self.frames:
            return self.scope.inputs
        return {**self.scope.inputs, **{name: self.input(name) for frame in self.frames for name in frame}}

    def _variable(self, ref: VariableRef) -> Value:
        run = self.scope.run
        if ref.name == "TYPED_ARTIFACTS_FILE":
            return run.typed_artifacts_file()
        if ref.name == "BASE_BRANCH" and not run.launch.base_branch:
            advice = "Set worktree.baseBranch in the config (or `wf run --base BRANCH`)"
            raise unresolved(ref, f"no base branch is known. {advice}")
        return self.variables[ref.name] if ref.name in self.variables else run.variables[ref.name]

    def _execution_fact(self, ref: ExecutionRef) -> Json:
        entry = self.scope.lookup(ref.node, ref.previous) if ref.fact == "checkoutStart" else _verdict(self.scope, ref)
        if entry is None or (entry.state == "skipped" and ref.fact == "exitCode"):
            return NO_VALUE
        if ref.fact == "status":
            return entry.state
        if ref.fact == "error":
            return entry.data.get("error", "")
        if ref.fact == "exitCode":
            exited_well = entry.state == "completed" and entry.data["node"]["kind"] == "exec"
            return 0 if exited_well else "" if entry.exit_code is None else entry.exit_code
        if "checkoutStart" not in entry.data["invocation"]:
            raise unresolved(ref, "that node never started")
        return entry.data["invocation"]["checkoutStart"]

    def _output(self, ref: OutputRef) -> Value:
        entry = self.scope.lookup(ref.node, ref.previous)
        entry = entry.as_traced if entry and self.sees_as_traced else entry
        if entry is not None and entry.state == "failed":
            raise unresolved(ref, f"that node failed. ${ref.node}.execution.error holds its error")
        if entry is None or entry.state != "completed":
            if not ref.previous and (ref.fields or self.strict):
                raise unresolved(ref, "that node was skipped" if entry else "that node has not run")
            return NO_VALUE
        output = self.scope.output(entry)
        return field_of(output, ref) if ref.fields else output

    def _jinja(self, template: JinjaTemplate) -> str:
        from wf.language.jinja import render_jinja

        run = self.scope.run
        names = {
            "inputs": {name: as_json(value) for name, value in self.inputs().items()},
            "args": run.launch.message,
            "nodes": _JinjaNodes(self.scope, template.nodes),
            "run_id": run.id,
            "artifacts_dir": run.folders.artifacts,
        }
        if "iteration" in self.variables or self.scope.loop_key:
            iteration = int(self.variables.get("iteration") or self.scope.loop_key[-1])
            return render_jinja(template.source, {**names, "iteration": iteration})
        return render_jinja(template.source, names)


def _verdict(scope: Scope, ref: ExecutionRef) -> Entry | None:
    """The node that says how things went: of an include, the first that failed, or else its result."""
    block = (scope.lookup(node_id, ref.previous) for node_id in ref.block)
    return next((each for each in block if each and each.state == "failed"), scope.lookup(ref.node, ref.previous))


class _JinjaNodes(Mapping[str, Any]):
    """`nodes["id"]`, read only when the template asks for it."""

    def __init__(self, scope: Scope, refs: Mapping[str, ExecutionRef]) -> None:
        self._scope, self._refs = scope, refs

    def __getitem__(self, name: str) -> Any:
        entry, verdict = self._scope.lookup(self._refs[name].node), _verdict(self._scope, self._refs[name])
        if entry is None or verdict is None:
            raise KeyError(name)
        facts = {"status": verdict.state, "error": verdict.data.get("error", "")}
        return facts if entry.state == "failed" else {**facts, "output": self._scope.output(entry).value()}

    def __iter__(self) -> Iterator[str]:
        return iter(self._refs)

    def __len__(self) -> int:
        return len(self._refs)


def field_of(output: Output, ref: OutputRef) -> Json:
    if output.paths is not None:
        return _declared_field(output, ref)
    value = _object_in(output.whole_text(), ref) if output.structured is ABSENT else output.structured
    for depth, field in enumerate(ref.fields):
        if not isinstance(value, dict):
            raise unresolved(ref, f"{spelled(ref._replace(fields=ref.fields[:depth]))} is not a JSON object")
        if field not in value:
            if depth == 0 and output.structured is not ABSENT:
                return NO_VALUE
            raise unresolved(ref, f"it has no key '{field}'")
        value = value[field]
    return value


def _declared_field(output: Output, ref: OutputRef) -> Json:
    assert output.paths is not None
    if not any(path[: len(ref.fields)] == ref.fields for path in output.paths):
        raise unresolved(ref, "that node's output_format does not declare the field")
    value = output.structured
    for field in ref.fields:
        value = value.get(field) if isinstance(value, dict) else None
    return NO_VALUE if value is None else value


def _object_in(text: str, ref: OutputRef) -> Json:
    """The whole text comes first, since a JSON document may itself hold a code fence."""
    fenced = FENCED_BLOCK.search(text)
    for candidate in (text, fenced[1]) if fenced else (text,):
        try:
            return parse_json(candidate)
        except ValueError:
            continue
    raise unresolved(ref, f"that node's output is not JSON; it begins {excerpt(text, 60)!r}")
