"""Takes a node's trace: a digest of each thing that it would read if it ran now. `wf.records.traces` has the rule."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from wf.engine.base.failures import NodeError, spelled
from wf.engine.base.outputs import ABSENT, Output, as_json
from wf.engine.context.references import Reader
from wf.engine.context.scope import Scope
from wf.engine.work.sessions import conversation_before
from wf.errors import WfError
from wf.host.secrets import is_secret
from wf.language.models import chosen_model
from wf.language.plan import Agent, Gate, Halt, InputRef, Json, Loop, Node, Question, Ref, TimeWait, VariableRef
from wf.providers.catalog import capabilities
from wf.records.history import Entry
from wf.records.traces import CHECK, ENV, SESSION, SETTINGS, Trace, digest

VARIABLES = ("ARGUMENTS", "BASE_BRANCH", "DOCS_DIR", "LOOP_USER_INPUT", "LOOP_PREV_OUTPUT", "REJECTION_REASON")
"""The engine's variables that carry a value. The others say where the run is, which a fork or a move changes."""
WITHOUT_PROCESSES = (Gate, Halt, Question, TimeWait)


class _TracedReader(Reader):
    sees_as_traced = True


def trace_of(scope: Scope, node: Node) -> Trace:
    definition, reader = scope.run.definitions.of(node), _TracedReader(scope, node.frames)
    trace = {**definition.digests, **scope.dependencies(node)}
    has_processes = not isinstance(node.action, WITHOUT_PROCESSES)
    reads = list(definition.reads)
    if has_processes or definition.reads_all_inputs:
        # A process has every input in its environment, and there is no telling which it looks at.
        reads += [InputRef(name) for bound in (scope.inputs, *node.frames) for name in bound]
    if has_processes:
        reads += [VariableRef(name) for name in VARIABLES if reader.variables.get(name, scope.run.variables[name])]
        trace.update(_settings(scope, node, reader))
    trace.update(_values(reader, reads))
    trace.update((f"{CHECK} {name}", value) for name, value in _values(reader, list(definition.check_reads)))
    return trace


def _values(reader: Reader, refs: list[Ref]) -> Iterator[tuple[str, str]]:
    for ref in dict.fromkeys(refs):
        if isinstance(ref, VariableRef) and ref.name not in (*VARIABLES, "USER_MESSAGE"):
            continue
        # What cannot be read fails the node if it gets that far. Until then, its absence is what the trace says.
        with suppress(NodeError, WfError):
            value = reader.value(ref)
            if isinstance(value, Output):
                # The preview of a spilled output names the digest of the whole.
                value = value.text if value.structured is ABSENT else [value.text, value.structured]
            if value != "":
                yield spelled(ref), digest(value)


def _settings(scope: Scope, node: Node, reader: Reader) -> Iterator[tuple[str, str]]:
    run, action = scope.run, node.action
    config, definition = run.plan.config, run.definitions.of(node)
    if env := {name: value for name, value in config.env.items() if not is_secret(name)}:
        yield ENV, digest(env)
    if isinstance(action, Agent | Loop):
        with suppress(NodeError, WfError):
            model = chosen_model(
                action.settings.model, run.plan, capabilities, lambda name: as_json(reader.input(name))
            )
            yield SETTINGS, digest([model.provider, model.model, model.effort])
    elif definition.has_inside:
        own = {name: [each.get("model"), each.get("modelReasoningEffort")] for name, each in config.assistants.items()}
        yield SETTINGS, digest([config.default_provider, dict(config.tiers), dict(config.aliases), own])
    if isinstance(action, Agent) and (earlier := conversation_before(scope, node, action)):
        yield SESSION, digest(_conversation(earlier))
    elif definition.outer_sessions:
        yield SESSION, digest([_conversation(scope.lookup(node_id)) for node_id in definition.outer_sessions])


def _conversation(entry: Entry | None) -> Json:
    """With its invocation, since a provider that cannot fork goes on under the same id."""
    return entry and [entry.data.get("session_id"), entry.invocation_id]
