"""What the two buttons of an approval will do, as the engine's gates and loops have it."""

from __future__ import annotations

from typing import NamedTuple

from wf.language import plan
from wf.runs.documents import Document

GOES_ON = "The run goes on."
CANCELS = "Cancels the run, for good."


class Stakes(NamedTuple):
    approve: str
    reject: str
    round: str = ""
    may_cancel: bool = True


def stakes_of(question: Document, node: plan.Node | None) -> Stakes:
    match node and node.action:
        case plan.Gate() as gate:
            return _of_gate(gate, question["round"])
        case plan.Loop(control=control) | plan.LoopGroup(control=control):
            return _of_loop(control, question["iteration"], question["completionSignaled"])
        case plan.Question() if node:
            unread = " If it does not read the answer, this node fails." if node.dialect == "wf" else ""
            return Stakes("Gives the workflow a yes.", f"Gives the workflow a no.{unread}", may_cancel=False)
    return Stakes(GOES_ON, "May cancel the run, for good.")  # The run's copy of its workflow cannot be read.


def _of_gate(gate: plan.Gate, number: int) -> Stakes:
    if gate.rework is None:
        return Stakes(GOES_ON, CANCELS)
    where = f"Round {number} of {gate.max_rejections}"
    if number >= gate.max_rejections:
        return Stakes(GOES_ON, f"No rework is left. {CANCELS}", where)
    return Stakes(GOES_ON, "Sends the work back with your comment, then asks again.", where, may_cancel=False)


def _of_loop(control: plan.LoopControl, number: int, is_met: bool) -> Stakes:
    if is_met:
        without = "ends the loop"
    elif number < control.max_iterations:
        without = "runs another iteration"
    else:
        without = "can fail the loop, which has used its iterations"
    approve = f"With a comment, runs another iteration on it. Without one, {without}."
    return Stakes(approve, CANCELS, f"Iteration {number} of {max(number, control.max_iterations)}")
