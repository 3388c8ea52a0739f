"""Beginning a new pass: the launch changes as asked, and `--from` discards traces. Judging does the rest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from wf.engine.base.launch import terminal_graph
from wf.engine.context.run import Run
from wf.engine.resume.migration import migrate
from wf.errors import RefusedError
from wf.language.diagnostics import closest
from wf.language.plan import Child, Composed, Graph
from wf.language.walk import all_nodes, downstream
from wf.records.file_changes import Address, Lineage
from wf.records.history import inner_prefix
from wf.records.traces import AMENDED, FROM, INSIDE


def begin_pass(run: Run, request: Mapping[str, Any]) -> None:
    """`request` may have changes to the `launch`, the name of a node to start `from`, `rewind` and `forked_from`."""
    run.amend_launch(request.get("launch", {}))
    resumed = {key: request[key] for key in ("from", "rewind", "forked_from") if request.get(key)}
    if error := run.journal.document["metadata"].get("error"):
        resumed["error"] = error
    run.journal.update_metadata(error=None, stop_reason=None, result_node=None, named_outcome=None)
    run.journal.update_metadata(terminal_graph=terminal_graph(run.plan))
    run.journal.update_document(completed_at=None, outcome=None)
    run.journal.set_status("running")
    run.journal.settle_messages(run.resume_subjects)
    for pause in filter(None, (entry.progress.pause for entry in run.history.entries.values())):
        # A question may not hold any longer, so it is withdrawn until its node is reached again.
        run.journal.close_pause(pause["occurrence"])
        # An answer that found the run failed was set aside, and its pause cannot be given another.
        run.journal.settle_messages([pause["occurrence"]], None)
    run.journal.add("workflow_resumed", None, {"workflowName": run.plan.name, **resumed})
    if name := request.get("from"):
        discard_traces(run, _from(run, run.plan.graph, name), FROM)


def rehearsal_of(parent: Run, child_id: str) -> Run:
    root = parent.root
    if child_id not in root.rehearsals:
        child = root.rehearsals[child_id] = Run(parent.services, parent.store.runs.get(child_id))
        child.root = root
        migrate(child)
    return root.rehearsals[child_id]


def discard_traces(run: Run, lineages: Iterable[Lineage], reason: str, **more: object) -> None:
    """Each lineage's last node will start afresh, and those around it will be entered again."""
    by_run: defaultdict[str, dict[Address, dict[str, str]]] = defaultdict(dict)
    for lineage in lineages:
        for address in lineage:
            by_run[address.run_id].setdefault(address, {})[reason if address == lineage[-1] else INSIDE] = reason
    for run_id, names in by_run.items():
        data = {"nodes": [[address.path, address.iterations, each] for address, each in names.items()], **more}
        (run if run_id == run.id else rehearsal_of(run, run_id)).journal.add(AMENDED, None, data)
        if run_id != run.id and not run.is_rehearsal:
            run.store.log.note(run_id, AMENDED, None, data)


def _from(run: Run, graph: Graph, name: str, prefix: str = "", around: Lineage = ()) -> Iterator[Lineage]:
    """The node of that name and all after it. Raises RefusedError if there is none.

    An include's id stands for its block. `each.lint` is that node in every item or child run of `each`. A node in a
    group stands for the whole group, since all that follows its first iteration comes after it.
    """
    first, _, rest = (name, "", "") if name in graph.nodes else name.partition(".")
    named = {each for each in graph.nodes if each == first or (not rest and each.startswith(f"{first}__"))}
    action = graph.nodes[first].action if first in graph.nodes else None
    sites = [site for site, _ in all_nodes(graph)]
    if not named or (
        rest and not isinstance(action, Child) and not any(f"{s}__".startswith(f"{name}__") for s in sites)
    ):
        meant = closest(name, sites)
        hint = f" Did you mean '{meant}'?" if meant else " `wf get RUN` lists its nodes."
        raise RefusedError("unknown_node", f"{run.plan.name} has no node {name!r}.{hint}")
    for node_id in downstream(graph, named):
        lineage, entry = (*around, Address(run.id, prefix + node_id, ())), run.history.find(prefix + node_id, ())
        if entry is None:
            continue
        if node_id == first and rest and isinstance(action, Composed):
            for instance in entry.progress.instances or ():
                item = Address(run.id, inner_prefix(entry.path, entry.data) + instance["identity"], ())
                yield from _from(run, action.block, rest, f"{item.path}__", (*lineage, item))
        elif node_id == first and rest and isinstance(action, Child):
            for child_id, _, _ in run.store.runs.started_by(entry.invocation_id):
                child = rehearsal_of(run, child_id)
                yield from _from(child, child.plan.graph, rest, "", lineage)
        else:
            yield lineage
