from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import wf
from wf.language.loading import parse_document


def read_back(flow):
    return parse_document("flow.yaml", flow.to_yaml().encode(), None).tree.value


def test_the_yaml_reads_as_if_written_by_hand():
    flow = wf.Workflow("release", inputs={"tag": {"required": True}})
    test = flow.add("test", bash="cd api\npytest -q\n", when=None)
    flow.add("notes", prompt="Résumé $test.output", depends_on=(test,), with_={"in": Path("a b")}, max_turns=20)
    assert flow.to_yaml().splitlines() == [
        "name: release",
        "inputs:",
        "  tag:",
        "    required: true",
        "nodes:",
        "  - id: test",
        "    bash: |",
        "      cd api",
        "      pytest -q",
        "  - id: notes",
        "    prompt: Résumé $test.output",
        "    depends_on:",
        "      - test",
        "    with:",
        "      in: a b",
        "    max_turns: 20",
    ]


AWKWARD = ["\n", " ", "\t", "\r", "#", ":", "-", "'", '"', "\\", "\x85", "\u2028", "\ufeff", "\0", "😀", "...", "---"]
LOOKALIKES = [
    "no",
    "null",
    "~",
    "1e3",
    "0o7",
    "0x1F",
    "1_000",
    ".5",
    "+.inf",
    ".NaN",
    "2030-01-31",
    "=",
    "a",
    "1",
]
texts = st.lists(st.sampled_from(AWKWARD + LOOKALIKES), max_size=5).map("".join) | st.text(max_size=8)
values = st.recursive(
    texts | st.booleans() | st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=300)
@given(values)
@example([*LOOKALIKES, dict.fromkeys(LOOKALIKES, 1e22), "a\n\n", "a \n b", "word " * 100])
def test_any_value_reads_back_exactly(value):
    flow = wf.Workflow("any", inputs={"x": {"default": value}})
    flow.add("a", bash="true")
    assert read_back(flow)["inputs"]["x"]["default"] == value


@pytest.mark.parametrize(
    ("node_id", "keys", "said"),
    [
        ("first", {"bash": "true"}, "already used"),
        ("b", {"bash": "true", "depends_on": ["frist"]}, "did you mean `first`"),
        ("b", {"bash": "true", "depends_on": ["b"]}, "no such node"),
        ("b", {"bash": "true", "depends_on": "first"}, "list"),
        ("b", {"bash": "true", "depend_on": ["first"]}, "depends_on"),
        ("b", {"bash": "true", "colour": "red"}, "colour"),
        ("b", {"bash": "true", "max_turns": 2}, "no effect"),
        ("b", {"bash": "true", "prompt": "Hi"}, "one mode key"),
        ("b", {}, "does not say what to do"),
        ("b", {"bash": print}, "of type builtin_function"),
        ("b", {"bash": "\ud800"}, "YAML cannot"),
        ("b", {"bash": "true", "with": {}, "with_": {}}, "give one"),
        (7, {"bash": "true"}, "text"),
        (None, {"bash": "true"}, "id"),
    ],
)
def test_a_bad_node_is_refused_at_once_and_not_added(node_id, keys, said):
    flow = wf.Workflow("flow")
    flow.add("first", bash="true")
    with pytest.raises(wf.WorkflowError, match=said):
        flow.add(node_id, **keys)
    assert len(read_back(flow)["nodes"]) == 1


@pytest.mark.parametrize("keys", [{"provder": "claude"}, {"max_parallel": "many"}, {"nodes": []}])
def test_a_bad_workflow_key_is_refused(keys):
    with pytest.raises(wf.WorkflowError, match=next(iter(keys))):
        wf.Workflow("flow", **keys)


def test_changing_a_list_later_does_not_change_the_node():
    flow, earlier = wf.Workflow("chain"), []
    for name in "abc":
        earlier.append(flow.add(name, bash="true", depends_on=earlier))
    assert [node["depends_on"] for node in read_back(flow)["nodes"]] == [[], ["a"], ["a", "b"]]
