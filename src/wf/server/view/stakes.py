"""What each answer to a question will do, as the engine's gates and loops have it, and as the nodes after it branch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wf.language import plan
from wf.language.walk import downstream, outputs_read_by
from wf.records.wording import some_of
from wf.runs.documents import Document, choices_of
from wf.server.view.boxes import Box


class Stake(NamedTuple):
    text: str
    may_cancel: bool = False


GOES_ON = Stake("The run goes on.")
CANCELS = Stake("Cancels the run, for good.", may_cancel=True)
MAY_CANCEL = Stake("May cancel the run, for good.", may_cancel=True)
FAILS = "This node fails, and a resume asks again."


class Stakes(NamedTuple):
    by_choice: Mapping[str, Stake]
    round: str = ""

    def choices_with(self, stake: Stake) -> set[str]:
        return {choice for choice, each in self.by_choice.items() if each == stake}


def stakes_of(question: Document, box: Box | None) -> Stakes:
    if box is None or box.node is None or box.graph is None:  # The run's copy of its workflow cannot be read.
        return Stakes({"approve": GOES_ON, "reject": MAY_CANCEL} if question["form"] == "approval" else {})
    match box.node.action:
        case plan.Gate(decisions=()) as gate:
            return _of_gate(gate, question["round"])
        case plan.Loop(control=control) | plan.LoopGroup(control=control):
            return _of_loop(control, question["iteration"], question["completionSignaled"])
    choices, is_multiple = choices_of(question), question["form"] == "multi_select"
    stakes = {} if is_multiple else _of_branches(box.graph, box.node.id, choices)
    if "reject" in choices and _goes_unread(box.graph, box.node, "decisions" if is_multiple else "decision"):
        is_outermost = box.run.plan is not None and box.graph is box.run.plan.graph and not box.run.row.parent_id
        if not is_outermost:
            stakes["reject"] = Stake(f"{FAILS} But if the workflow around it reads the answer, the run goes on.")
        elif box.graph.returns != box.node.id:
            stakes["reject"] = Stake(FAILS)
    return Stakes(stakes)


def _of_gate(gate: plan.Gate, number: int) -> Stakes:
    if gate.rework is None:
        return Stakes({"approve": GOES_ON, "reject": CANCELS})
    reject = Stake("Sends the work back with your comment, then asks again.")
    if number >= gate.max_rejections:
        reject = CANCELS._replace(text=f"No rework is left. {CANCELS.text}")
    return Stakes({"approve": GOES_ON, "reject": reject}, f"Round {number} of {gate.max_rejections}")


def _of_loop(control: plan.LoopControl, number: int, is_met: bool) -> Stakes:
    if is_met:
        without = "ends the loop"
    elif number < control.max_iterations:
        without = "runs another iteration"
    else:
        without = "can fail the loop, which has used its iterations"
    approve = Stake(f"With a comment, runs another iteration on it. Without one, {without}.")
    where = f"Iteration {number} of {max(number, control.max_iterations)}"
    return Stakes({"approve": approve, "reject": CANCELS}, where)


def _goes_unread(graph: plan.Graph, node: plan.Node, field: str) -> bool:
    """Within its own graph. The engine fails a node whose "no" nothing reads, unless the file is Archon's."""
    refs = (ref for each in graph.nodes.values() for ref in outputs_read_by(each))
    return node.dialect == "wf" and not any(ref.node == node.id and ref.fields[:1] in ((), (field,)) for ref in refs)


def _of_branches(graph: plan.Graph, asker: str, choices: Sequence[str]) -> dict[str, Stake]:
    """Each choice names the nodes that it keeps open and another would skip, and those that it skips."""
    later = set(downstream(graph, {asker})) - {asker}
    nodes = [graph.nodes[each] for layer in graph.layers for each in layer if each in later]
    fates = {choice: _fates(nodes, asker, choice) for choice in choices}
    branches = [node for node in nodes if len({fate[node.id] for fate in fates.values()}) > 1]
    return {choice: _of_branch(branches, fate) for choice, fate in fates.items()}


def _of_branch(branches: Sequence[plan.Node], fate: Mapping[str, bool | None]) -> Stake:
    halts = {fate[node.id] for node in branches if isinstance(node.action, plan.Halt)}
    if True in halts:
        return CANCELS
    work = [node.id for node in branches if not isinstance(node.action, plan.Halt)]
    groups = {"Leads to": [each for each in work if fate[each] is not False]}
    groups["Skips"] = [each for each in work if fate[each] is False]
    sentences = [f"{verb} {some_of(names, 5)}." for verb, names in groups.items() if names]
    if None in halts:
        return MAY_CANCEL._replace(text=" ".join([*sentences, MAY_CANCEL.text]))
    return Stake(" ".join(sentences)) if sentences else GOES_ON


def _fates(nodes: Sequence[plan.Node], asker: str, choice: str) -> dict[str, bool | None]:
    """Whether each node runs after this answer, if nothing fails. None where more than the answer decides that."""
    fates: dict[str, bool | None] = {asker: True}
    for node in nodes:
        needs: list[bool | None] = []
        gates: list[plan.IncludeGate | plan.Node] = [*node.include_gates, node]
        for gate in gates:
            before = [fates.get(each) for each in gate.depends_on]
            if before and gate.trigger_rule != "all_done":
                needs.append(_all(before) if gate.trigger_rule == "all_success" else _any(before))
            if gate.when:
                clauses = ([_holds(each, asker, choice) for each in clause] for clause in gate.when.clauses)
                needs.append(_any(list(map(_all, clauses))))
        fates[node.id] = _all(needs)
    return fates


def _holds(comparison: plan.Comparison, asker: str, choice: str) -> bool | None:
    left, operator, right = comparison
    if left == plan.OutputRef(asker, ("decision",)) and operator in ("==", "!=") and isinstance(right, str):
        return (choice == right) == (operator == "==")
    return None


def _all(truths: Sequence[bool | None]) -> bool | None:
    return False if False in truths else None if None in truths else True


def _any(truths: Sequence[bool | None]) -> bool | None:
    return True if True in truths else None if None in truths else False
