"""What the console shows of a run that has been reloaded, resumed or paused."""

import threading

import pytest

from tests.server.test_view import states, view_of
from wf.runs.context import Context
from wf.runs.stepping_in import pause_run
from wf.server.export import run_page
from wf.server.view.boxes import find_box

GROUP = """
    - id: g
      loop_group:
        max_iterations: 5
        until_bash: test $a.output -ge {}
        nodes:
        - {{id: a, bash: echo x >> n; wc -l < n}}
        - {{id: lint, bash: exit 1, allow_failure: true}}
    - {{id: last, depends_on: [g], bash: exit 1}}
"""


def shown(flows):
    return states(view_of(flows.context).boxes)


def test_a_group_that_goes_through_its_iterations_again_shows_each_as_it_was(flows):
    run = flows.run(GROUP.format(2))
    before = shown(flows)
    run.reload(GROUP.format(3))
    assert flows.words("n") == ["x"] * 3
    assert shown(flows) == {**before, "g/3": "completed", "g/3/a": "completed", "g/3/lint": "failed"}
    boxes = [find_box(view_of(flows.context).boxes, f"g/{number}/a") for number in (1, 2, 3)]
    assert [(box.entry.is_replayed, [each.data["node_output"] for each in box.attempts]) for box in boxes] == [
        (True, ["1"]),
        (True, ["2"]),
        (False, ["3"]),
    ]


def test_a_result_that_is_replayed_after_a_skip_shows_with_all_inside_it(flows):
    run = flows.run("""
        - {id: ready, always_run: true, bash: test ! -e broken}
        - id: g
          depends_on: [ready]
          loop_group: {max_iterations: 1, until_bash: 'true', nodes: [{id: a, bash: echo $((6 * 7))}]}
        - {id: last, depends_on: [g], bash: exit 1}
    """)
    before = shown(flows)
    flows.write("broken", "")
    run.resume()
    assert shown(flows) == {"ready": "failed", "g": "skipped", "last": "skipped"}
    (flows.dir / "broken").unlink()
    assert run.resume().story("g").endswith("skipped replayed")
    assert shown(flows) == before
    assert "The last resume kept this result" in run_page(flows.context, run.row)


@pytest.mark.parametrize("action", ["prompt: Go", "loop: {prompt: Go, until: DONE, max_iterations: 1}"])
def test_a_paused_agent_waits_with_what_it_has_spent_and_goes_on_in_the_same_attempt(flows, action):
    def pause():
        context = Context(flows.context.places)
        pause_run(context, context.find("last"), now=True)
        context.close()

    pauser = threading.Thread(target=pause)
    flows.agent.script = [{"do": lambda _: pauser.start(), "sleep": 60}, "DONE"]
    run = flows.run(f"- {{id: a, {action}}}")
    pauser.join()

    def last_box():
        [box] = view_of(flows.context).boxes
        [attempt] = (box.inside[-1] if box.inside else box).attempts
        return box.state, len(box.attempts), attempt.data.get("error"), attempt.data["spend"]["costUsd"]["value"]

    assert (set(shown(flows).values()), last_box()) == ({"waiting"}, ("waiting", 1, None, 0.25))
    flows.cli("resume", run.id)
    assert (set(shown(flows).values()), last_box()) == ({"completed"}, ("completed", 1, None, 0.5))
