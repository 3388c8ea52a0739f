"""The order in which nodes run, and the rules that skip them."""

import itertools
import random

import pytest

from wf.engine.decide.schedule import Dependency, Schedule, trigger_skip
from wf.language.plan import Graph, Node


def random_graph(rng):
    nodes, depth = {}, {}
    for number in range(rng.randint(1, 30)):
        depends_on = tuple(rng.sample(list(nodes), rng.randint(0, min(3, number))))
        nodes[f"n{number}"] = Node(f"n{number}", None, depends_on=depends_on)
        depth[f"n{number}"] = 1 + max((depth[each] for each in depends_on), default=-1)
    layers = tuple(tuple(each for each in nodes if depth[each] == level) for level in range(max(depth.values()) + 1))
    return Graph(dict(rng.sample(list(nodes.items()), len(nodes))), layers, ()), depth


@pytest.mark.parametrize("layered", [False, True])
def test_each_node_is_handed_out_once_and_as_soon_as_it_may_start(layered):
    for seed in range(200):
        rng = random.Random(seed)
        graph, depth = random_graph(rng)
        must_wait_for = {
            node.id: {each for each in depth if depth[each] < depth[node.id]} if layered else set(node.depends_on)
            for node in graph.nodes.values()
        }
        schedule = Schedule(graph, layered)
        running, settled = list(schedule.first), set()
        while running:
            may_run = [each for each in depth if each not in settled and must_wait_for[each] <= settled]
            assert sorted(running) == sorted(may_run), seed
            done = running.pop(rng.randrange(len(running)))
            settled.add(done)
            running += schedule.settle(done)
        assert settled == set(graph.nodes), seed


STANDINGS = {
    "C": [("completed", None)],
    "F": [("failed", None), ("skipped", {"kind": "upstream_failed", "origin": "far"})],
    "S": [
        ("skipped", {"kind": "condition", "expr": "x"}),
        ("skipped", {"kind": "condition_parse_error", "expr": "x"}),
        ("skipped", {"kind": "timeout"}),
        ("skipped", {"kind": "upstream_skipped", "origin": "far"}),
    ],
}
RULES = ("all_success", "one_success", "none_failed_min_one_success", "all_done")


@pytest.mark.parametrize(
    ("letters", "verdicts"),
    [
        ("C", "run run run run"),
        ("CC", "run run run run"),
        ("CS", "skip run run run"),
        ("CF", "skip run skip run"),
        ("CFS", "skip run skip run"),
        ("F", "skip skip skip run"),
        ("S", "skip skip skip run"),
        ("FS", "skip skip skip run"),
    ],
)
def test_trigger_rule_table(letters, verdicts):
    for order in itertools.permutations(letters):
        for standings in itertools.product(*(STANDINGS[letter] for letter in order)):
            dependencies = [Dependency(f"d{index}", *each) for index, each in enumerate(standings)]
            assert ["skip" if trigger_skip(rule, dependencies) else "run" for rule in RULES] == verdicts.split()


def test_a_skip_names_where_it_began(flows):
    run = flows.run("""
        - {id: ok, bash: echo no}
        - {id: bad, bash: exit 1}
        - {id: off, bash: "true", depends_on: [ok], when: "$ok.output == 'yes'"}
        - {id: off1, bash: "true", depends_on: [ok, off]}
        - {id: off2, bash: "true", depends_on: [off1]}
        - {id: bad1, bash: "true", depends_on: [off, bad]}
        - {id: bad2, bash: "true", depends_on: [off2, bad1]}
    """)
    skips = {
        path: (run.last(path)["reason"], run.last(path)["cause"]) for path in ("off", "off1", "off2", "bad1", "bad2")
    }
    assert skips == {
        "off": ("when_condition", {"kind": "condition", "expr": "$ok.output == 'yes'"}),
        "off1": ("trigger_rule", {"kind": "upstream_skipped", "origin": "off"}),
        "off2": ("trigger_rule", {"kind": "upstream_skipped", "origin": "off"}),
        "bad1": ("trigger_rule", {"kind": "upstream_failed", "origin": "bad"}),
        "bad2": ("trigger_rule", {"kind": "upstream_failed", "origin": "bad"}),
    }
    assert run.story("off") == "skipped"
    assert "checkoutStart" not in run.last("off")["attempt"]


def test_a_failure_stops_nothing_else_and_fails_the_run_even_when_handled(flows):
    run = flows.run("""
        - {id: bad, bash: exit 1}
        - {id: sibling, bash: "true"}
        - {id: later, bash: "true", depends_on: [sibling]}
        - {id: handler, bash: "true", depends_on: [bad], trigger_rule: all_done}
    """)
    assert run.states == {"bad": "failed", "sibling": "completed", "later": "completed", "handler": "completed"}
    assert (run.status, run.document["terminal_record"]["first_failed_node"]) == ("failed", "bad")


def test_a_run_in_which_nothing_ran_fails(flows):
    run = flows.run("""- {id: a, bash: "true", when: "$INPUTS.go == 'y'"}""", inputs={"go": "n"})
    assert run.status == "failed"


def test_under_ready_a_node_does_not_wait_for_a_stranger(flows):
    run = flows.run("""
        - {id: slow, bash: "until test -e done; do sleep 0.01; done", timeout: 20s}
        - {id: quick, bash: "true"}
        - {id: next, bash: touch done, depends_on: [quick]}
    """)
    assert run.status == "completed"


@pytest.mark.parametrize("setting", ["scheduling: layers", "dialect: archon"])
def test_under_layers_a_layer_settles_before_the_next_starts(flows, setting):
    run = flows.run(f"""
        {setting}
        nodes:
        - {{id: slow, bash: sleep 0.1; echo slow > done}}
        - {{id: quick, bash: "true"}}
        - {{id: next, bash: cat done, depends_on: [quick]}}
    """)
    assert run.output("next") == "slow"


@pytest.mark.parametrize(("scheduling", "state"), [("ready", "completed"), ("layers", None)])
def test_a_pause_holds_its_descendants_or_under_layers_the_whole_run(flows, scheduling, state):
    run = flows.run(f"""
        scheduling: {scheduling}
        nodes:
        - {{id: gate, approval: {{message: go}}}}
        - {{id: held, bash: "true", depends_on: [gate]}}
        - {{id: free, bash: "true"}}
        - {{id: next, bash: "true", depends_on: [free]}}
    """)
    assert (run.status, run.states["free"], run.states.get("next")) == ("paused", "completed", state)
    assert "held" not in run.states
    assert set(run.approve().states.values()) == {"completed"}


def most_at_once(marks):
    return max(itertools.accumulate(1 if mark == "+" else -1 for mark in marks))


BUSY = "echo + >> marks; sleep 0.05; echo - >> marks"


@pytest.mark.parametrize(("flag", "most"), [(None, 2), (1, 1)])
def test_max_parallel_holds_across_nodes_items_and_children(flows, flag, most):
    flows.save("kid.yaml", f"- {{id: work, bash: '{BUSY}'}}")
    run = flows.run(
        f"""
        max_parallel: 2
        nodes:
        - {{id: a, bash: '{BUSY}'}}
        - {{id: items, bash: '{BUSY}', fan_out: {{items: '[1, 2, 3]'}}}}
        - {{id: kids, workflow: kid, fan_out: {{items: '[1, 2, 3]'}}}}
        """,
        max_parallel=flag,
    )
    assert (run.status, len(flows.words("marks"))) == ("completed", 14)
    assert most_at_once(flows.words("marks")) <= most


@pytest.mark.parametrize("action", [f"bash: '{BUSY}'", "workflow: kid"])
def test_a_fan_out_keeps_to_its_own_width(flows, action):
    flows.save("kid.yaml", f"- {{id: work, bash: '{BUSY}'}}")
    flows.run(f"- {{id: each, {action}, fan_out: {{items: '[1, 2, 3, 4, 5]', max_parallel: 2}}}}")
    assert len(flows.words("marks")) == 10
    assert most_at_once(flows.words("marks")) <= 2


def test_waiting_holds_no_slot(flows):
    flows.save("kid.yaml", "- {id: gate, approval: {message: go}}")
    run = flows.run("""
        max_parallel: 1
        nodes:
        - {id: gate, approval: {message: go}}
        - {id: timer, wait: {duration_ms: 1h}}
        - {id: kid, workflow: kid}
        - {id: work, bash: "true"}
    """)
    assert (run.status, run.states["work"]) == ("paused", "completed")


def test_a_start_is_stored_before_its_process_exists_and_an_end_before_its_dependant_starts(flows):
    run = flows.run("""
        - {id: a, bash: "true"}
        - {id: b, bash: wf get $WF_RUN_ID --json --verbose, depends_on: [a], output_format: {type: object}}
    """)
    seen = run.last("b")["structured_output"]
    assert [(node["nodeId"], node["state"]) for node in seen["nodes"]] == [("a", "completed"), ("b", "running")]
    assert (seen["status"], seen["terminal_record"]) == ("running", None)
