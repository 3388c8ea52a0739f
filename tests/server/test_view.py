"""What the pages are made from: layout, time, diffs and measurements."""

import shutil
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wf.language.places import find_places
from wf.records.clock import iso
from wf.records.measurements import NO_SPEND, finished_spend, starting_spend
from wf.runs.context import Context
from wf.server.export import run_page
from wf.server.view.boxes import find_box
from wf.server.view.files import split_patch
from wf.server.view.layout import lay_out
from wf.server.view.ledger import Ledger
from wf.server.view.library import Library
from wf.server.view.measurements import measurements_of
from wf.server.view.run_view import Choice, RunView
from wf.server.view.timeline import Axis, critical_path

graphs = st.integers(0, 12).flatmap(
    lambda size: st.tuples(*(st.sets(st.integers(0, at - 1)).map(sorted) if at else st.just([]) for at in range(size)))
)


@pytest.fixture
def context(project):
    made = Context(find_places(str(project.dir)))
    yield made
    made.close()


def view_of(context):
    row = context.find("last")
    return RunView(Library(context, row), row, Choice())


def states(boxes):
    return {key: state for box in boxes for key, state in [(box.key, box.state), *states(box.inside).items()]}


def ancestors(after):
    found = []
    for sources in after:
        found.append({each for source in sources for each in (source, *found[source])})
    return found


@given(graphs)
def test_a_layout_keeps_the_order_and_no_edge_skips_a_row(after):
    rows, edges = lay_out(after)
    depth = {each: number for number, row in enumerate(rows) for each in row}
    assert sorted(each for row in rows for each in row) == list(range(len(depth))) and len(depth) >= len(after)
    assert all(depth[lower] == depth[upper] + 1 for edge in edges for upper, lower in pairwise(edge))
    drawn = [[edge[0] for edge in edges if edge[-1] == target] for target in range(len(after))]
    assert ancestors(drawn) == ancestors(after)


def test_a_layout_uncrosses_edges():
    assert lay_out([[], [], [1], [0]]).rows == [[0, 1], [3, 2]]


def test_a_night_of_waiting_does_not_squeeze_the_work():
    ledger = Ledger()
    rows = [("a", "started", 0), ("a", "completed", 10), ("b", "started", 40_010), ("b", "completed", 40_020)]
    for order, (path, status, moment) in enumerate(rows, 1):
        data = {"node": {"kind": "exec"}, "invocation": {"id": path, "loopPath": []}, "attempt": {"id": path}}
        about = {"event_order": order, "event_type": f"node_{status}", "step_name": path, "created_at": iso(moment)}
        ledger.apply({**about, "data": data})
    axis = Axis(ledger, 0, 40_020)
    assert axis.folded == [(10, 40_010)] and 40 < axis.percent(10) < 50
    assert [axis.elapsed_at(axis.percent(moment)) for moment in (0, 5, 40_015)] == pytest.approx([0, 5, 40_015])


@pytest.mark.parametrize(("scheduling", "path"), [("ready", {"slow"}), ("layers", {"slow", "next"})])
def test_the_critical_path_follows_what_was_waited_for(project, context, scheduling, path):
    slow = "sleep 0.1" if scheduling == "layers" else "until test -e done; do sleep 0.05; done"
    project.run(f"""
        scheduling: {scheduling}
        nodes:
          - {{id: quick, bash: touch begun}}
          - {{id: slow, bash: 'until test -e begun; do sleep 0.05; done; {slow}; sleep 0.5'}}
          - {{id: next, depends_on: [quick], bash: touch done}}
        """)
    assert critical_path(view_of(context).boxes) == path


def test_a_loop_that_runs_again_shows_only_its_new_iterations(project, context):
    body = "[{id: a/b, bash: echo x >> n}, {id: c, depends_on: [a/b], bash: test $(wc -l < n) != 3}]"
    project.run(
        f"nodes: [{{id: g, loop_group: {{max_iterations: 5, until_bash: test $(wc -l < n) -gt 1, nodes: {body}}}}}]"
    )
    assert list(states(view_of(context).boxes)) == ["g", "g/1", "g/1/a%2Fb", "g/1/c", "g/2", "g/2/a%2Fb", "g/2/c"]
    project.wf("resume", "last", "--from", "g", code=1)
    boxes = view_of(context).boxes
    assert states(boxes) == {"g": "failed", "g/1": "failed", "g/1/a%2Fb": "completed", "g/1/c": "failed"}
    assert [attempt.state for attempt in find_box(boxes, "g/1/c").attempts] == ["completed", "failed"]


def test_each_turn_of_a_loop_has_its_own_words_and_a_pause_is_no_attempt(project, context):
    project.model.load([{"text": "first"}, {"text": "second\nDONE"}, {"text": "reworked"}])
    gate = "{id: ok, depends_on: [l], approval: {message: Go, on_reject: {prompt: Fix}}}"
    project.run(f"nodes: [{{id: l, loop: {{prompt: Go, until: DONE, max_iterations: 3}}}}, {gate}]", code=3)
    project.wf("reject", "last", "no", code=3)
    loop, gate = view_of(context).boxes
    said = ["".join(box.attempts[0].conversation.remarks[0].chunks) for box in (*loop.inside, *gate.inside)]
    assert said == ["first", "second\nDONE", "reworked"]
    assert (gate.state, len(gate.attempts), len(gate.attempts[0].waits)) == ("waiting", 1, 2)
    assert run_page(context, context.find("last")).count("1,000 in, 100 out") == 3


def test_a_run_whose_source_is_gone_still_shows_its_nodes(project, context):
    project.run("nodes: [{id: a, bash: echo $((6 * 7))}]")
    shutil.rmtree(project.home / ".wf/sources")
    page = run_page(context, context.find("last"))
    assert "cannot be read" in page and 'data-node="a"' in page and "42</pre>" in page


def test_a_patch_splits_into_files_whatever_their_names(project):
    for name in ("a b.txt", "gone", "old"):
        project.write(name, f"{name}\n-- kept\n")
    project.commit()
    project.write("a b.txt", "a b.txt\r\ndiff --git a/x b/x\n")
    project.write('é"\n.bin', b"\0")
    project.git("rm", "gone")
    project.git("mv", "old", "néw")
    project.git("add", "-A")
    assert [diff[:4] for diff in split_patch(project.git("diff", "--cached", "--binary"))] == [
        ("a b.txt", "", 2, 2),
        ("gone", "deleted", 0, 2),
        ("néw", "renamed from old", 0, 0),
        ('é"\n.bin', "new, binary", 0, 0),
    ]


def test_zero_is_a_value_and_a_missing_measurement_has_a_reason():
    def told(**observed):
        spend = finished_spend(starting_spend(True, False, True, None), **observed)
        return {each.name: (each.text, each.is_available) for each in measurements_of({"spend": spend})}

    assert told(tokens_unknown=True) == {
        "Tokens": ("part of the count was lost", False),
        "Cost": ("this provider does not report it", False),
        "Turns": ("the provider does not say whether it reports it", False),
        "Stop reason": ("the provider has not reported it", False),
    }
    assert told(cost_usd=0)["Cost"] == ("$0.00", True)
    assert told(cost_usd=1.5, cost_partial=True)["Cost"] == ("at least $1.50", True)
    assert list(measurements_of({"spend": NO_SPEND})) == []
    container = {"node": {}, "spend": finished_spend(NO_SPEND, tokens={"input": 1, "output": 0})}
    assert ("Cost", "nothing inside it reported this", False) in measurements_of(container)
