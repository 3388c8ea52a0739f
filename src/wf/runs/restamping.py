"""Which differences between a run and its fork are no reason to repeat a node.

Each is found by taking every node's trace twice, without the difference and with it. So a result that was out of date
in the first run is out of date in the fork too.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from wf.engine.base.failures import spelled
from wf.engine.context.run import Run
from wf.engine.context.scope import top_scope
from wf.engine.execute.tracing import trace_of
from wf.engine.resume.walking import traced_nodes
from wf.language.inputs import input_variable
from wf.language.plan import Exec, InputRef, JinjaTemplate, Json, Node, ScriptFile
from wf.language.source import Source, frozen_path
from wf.language.walk import all_nodes, inner_graph, parts_of
from wf.records.events import Event
from wf.records.history import History
from wf.records.node_states import LoopKey
from wf.records.traces import Trace

Traced = dict[tuple[str, LoopKey], tuple[Node, Trace]]


def digests_after_moving(
    run: Run, events: Iterable[Event], launch: Mapping[str, Any]
) -> dict[tuple[str, str | None], str | None]:
    """By name and digest: what that becomes with this log and launch. Uses up `run`, which is a rehearsal."""
    before = _traces(run)
    run.history = run.journal.history = History()
    for event in events:
        run.history.apply(event)
    run.amend_launch(launch)
    return {(name, old): new for _, _, name, old, new in _differences(before, _traces(run))}


def amendments_for_inputs(run: Run, inputs: Mapping[str, Json]) -> list[Any]:
    """The `nodes` of a `traces_amended` event that keeps those which do not name an input that changes.

    A trace has every input, because a process might read any from its environment. Uses up `run`, a rehearsal.
    """
    before, names = _traces(run), {spelled(InputRef(name)): name for name in inputs}
    run.amend_launch({"inputs": {**run.launch.inputs, **inputs}})
    amendments = []
    for key, node, name, old, new in _differences(before, _traces(run)):
        recorded = run.history.entries[key].trace
        is_current = recorded is not None and recorded.get(name) == old
        if is_current and name in names and not _names_input(node, names[name], run.compiled.source):
            amendments.append([*key, {name: new}])
    return amendments


def _traces(run: Run) -> Traced:
    nodes = traced_nodes(top_scope(run))
    return {(each.path, each.scope.loop_key): (each.node, trace_of(each.scope, each.node)) for each in nodes}


def _differences(
    before: Traced, after: Traced
) -> Iterator[tuple[tuple[str, LoopKey], Node, str, str | None, str | None]]:
    for key in (each for each in before if each in after):
        (node, old), (_, new) = before[key], after[key]
        for name in {**old, **new}:
            if old.get(name) != new.get(name):
                yield key, node, name, old.get(name), new.get(name)


def _names_input(node: Node, name: str, source: Source) -> bool:
    """Whether it, or a node inside it, has a reference to the input or names its environment variable."""
    inner = inner_graph(node)
    nodes = [node, *(each for _, each in (all_nodes(inner) if inner else ()))]
    for part in (part for each in nodes for part in parts_of(each)):
        if part == InputRef(name) or (isinstance(part, JinjaTemplate) and (part.inputs is None or name in part.inputs)):
            return True
    # `INPUTS_` with no name after it is how a script builds one, or looks at all of them.
    variable = re.compile(rf"(?:{re.escape(input_variable(name))}(?:_FILE)?|INPUTS_)\b")
    return any(map(variable.search, [repr(node), *_scripts_of(nodes, source)]))


def _scripts_of(nodes: Iterable[Node], source: Source) -> list[str]:
    """The text of the named scripts that they run, and of every file that a script may import."""
    commands = (command for each in nodes if isinstance(each.action, Exec) for command in each.action.commands)
    own = {each.path for each in commands if isinstance(each, ScriptFile)}
    others = source.scripts.keys() - own
    code = (path for path in source.files if not path.endswith((".yaml", ".yml", ".md")))
    return [source.files[path].decode(errors="replace") for path in code if own and frozen_path(path) not in others]
