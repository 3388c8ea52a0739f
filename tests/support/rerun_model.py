"""Which work of an editable flow may run again, and which must. It knows only the edits and the ledger."""

from collections import defaultdict
from typing import NamedTuple

EDIT_OF_REASON = {
    "definition": {"definition", "effect", "exit code", "items", "presence", "default"},
    "check": {"turns"},
    "config env": {"env"},
    "$INPUTS.tone": {"default"},
    "model": {"model"},
    "--from": {"from"},
}


class Done(NamedTuple):
    """A line of the ledger."""

    unit: str
    key: str
    says: str
    code: str
    effect: str


class RerunModel:
    def __init__(self, flow, rewinds):
        self.flow, self.rewinds = flow, rewinds
        self.done = []
        self.edits = []
        """Each with the length of the ledger when it was made, its kind and its step."""
        self._runs = defaultdict(list)
        self._excused = set()
        """Units that the workflow has been without since they last ran."""

    def note_edit(self, kind, step):
        self.edits.append((len(self.done), kind, step))
        self._excused.update(unit for unit in self._runs if not self._exists(unit))

    def note(self, done):
        """Returns whether it repeats completed work. Fails if it does so without cause."""
        earlier = self._runs[done.unit]
        repeats = bool(earlier) and self.done[earlier[-1]].code == "0" and done.unit not in self._excused
        assert not repeats or self._has_cause(done.unit, earlier[-1]), f"{done.unit} ran again without cause"
        earlier.append(len(self.done))
        self.done.append(done)
        self._excused.discard(done.unit)
        return repeats

    def check_reason(self, step, reason):
        """A reason that names something which only an edit can change needs such an edit."""
        if reason in EDIT_OF_REASON:
            edits = [(kind, each) for _, kind, each in self.edits if kind in EDIT_OF_REASON[reason]]
            is_true = any(
                each in step.quotes
                if kind == "presence"
                else each in step.chain or (kind == "from" and step.follows(each))
                for kind, each in edits
            )
            assert is_true, f"{step.name} was given the untrue reason {reason!r}"

    def check_none_is_stale(self):
        """Of a completed run: nothing stands, approvals included, that came before a new write upstream of it."""
        last = {unit: runs[-1] for unit, runs in self._runs.items() if self._exists(unit)}
        for writer, at in last.items():
            if self.done[at].effect in ("append", "overwrite", "commit") and self._differs(at, "key"):
                stale = [unit for unit in last if last[unit] < at and self._is_before(writer, unit)]
                assert not stale, f"{stale} stand, though {writer} has written since"

    def step_of(self, unit):
        return self.flow.steps[unit.partition(":")[0]]

    def _has_cause(self, unit, since):
        step = self.step_of(unit)
        if "always_run" in step.keys:
            return True
        edits = [(kind, each) for at, kind, each in self.edits if at > since and kind != "limit"]
        later = [at for at in range(since + 1, len(self.done)) if self._is_before(self.done[at].unit, unit)]
        return (
            any(self._edit_reaches(kind, each, step) for kind, each in edits)
            or any(self._is_news(at, step) for at in later)
            or (self.rewinds and self._may_be_undone(step, [each for _, each in edits]))
        )

    def _edit_reaches(self, kind, edited, step):
        if kind == "presence":  # It also changes which conversations its neighbours continue.
            return edited.parent in step.chain or self._may_follow(step, edited)
        if kind in ("when", "items", "turns", "from", "effect"):
            starts_over = kind in ("from", "effect") or (kind == "turns" and self.rewinds)
            return self._may_follow(step, edited) or (starts_over and edited in step.chain)
        return edited in step.chain

    def _is_news(self, at, step):
        done, source = self.done[at], self.step_of(self.done[at].unit)
        shares_session = {source.kind, step.kind} <= {"agent", "loop"}
        return shares_session or self._is_charged(source) or self._differs(at, "says") or done.says == "broke"

    def _may_be_undone(self, step, edited):
        """A rewind comes first, so it has to undo the changes of whatever follows a step that is to run."""
        failed = (self.step_of(done.unit) for done in self.done if done.code != "0")
        causes = [*edited, *failed, *(each for each in self.flow.steps.values() if "always_run" in each.keys)]
        # A child run with files of its own starts anew if it follows such a step.
        changers = [step, *(up for up in step.chain[1:] if up.kind == "workflow")]
        return any(
            any(map(self._is_charged, each.all())) and (self._may_follow(each, cause) or self._overlaps(step))
            for cause in (inner for outer in causes for inner in outer.all())
            for each in changers
        )

    def _is_charged(self, step):
        return step.target != "none" or self._overlaps(step)

    def _overlaps(self, step):
        """Whether it may be at work beside another step while either writes, so that both are charged."""
        leaves = (each for each in self.flow.steps.values() if not each.body)
        others = (each for each in leaves if {each.target, step.target} != {"none"})
        return not self.flow.is_serial and any(
            not (each is step or each.follows(step) or step.follows(each))
            or any(up.items for up in step.chain if up in each.chain)
            for each in others
        )

    @staticmethod
    def _may_follow(step, other):
        return step.follows(other) or any(each.turns for each in step.chain if each in other.chain[:-1])

    def _differs(self, at, name):
        before = [each for each in self._runs[self.done[at].unit] if each < at]
        was, now = self.done[before[-1]] if before else None, self.done[at]
        return was is None or (getattr(was, name), was.code) != (getattr(now, name), now.code)

    def _places(self, unit):
        """Each step down to the unit's own, with its item or iteration."""
        marks = iter(unit.split("/")[1:])
        return [(step, next(marks) if step.items or step.turns else "") for step in self.step_of(unit).chain]

    def _is_before(self, one, other):
        for (step, mark), (other_step, other_mark) in zip(self._places(one), self._places(other), strict=False):
            if step is not other_step:
                return other_step.follows(step)
            if mark != other_mark:
                return bool(step.turns) and mark < other_mark
        return False

    def _exists(self, unit):
        return all(
            not (step.is_skipped or step.is_removed) and (mark in step.items if step.items else len(mark) <= step.turns)
            for step, mark in self._places(unit)
        )
