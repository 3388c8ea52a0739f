"""Packs in the style of newer Archon releases, through the commands that their authors use."""

import pytest

JUDGES = """
returns: {node: a, outcome: said}
nodes:
  - id: a
    bash: cat said.json
    output_format: {type: object, required: [said], properties: {said: SCHEMA}}
"""
NAMES = "{type: string, enum: [shipped, blocked, failed]}"


@pytest.mark.parametrize(
    ("schema", "said", "shown", "recorded", "code"),
    [
        ("{type: boolean}", "true", "succeeded", ("succeeded", None), 0),
        ("{type: boolean}", "false", "failed", ("failed", None), 4),
        (NAMES, '"failed"', "failed", ("failed", None), 4),
        (NAMES, '"blocked"', "blocked", (None, "blocked"), 0),
    ],
)
def test_the_outcome_under_returns_is_recorded_shown_and_tested(author, schema, said, shown, recorded, code):
    author.write("flow.yaml", JUDGES.replace("SCHEMA", schema))
    author.write("said.json", f'{{"said": {said}}}')
    assert f"outcome {shown})" in author.wf("run", "flow.yaml", code=code).stderr
    run = author.json("get", "last")
    assert (run["outcome"], run["metadata"].get("named_outcome")) == recorded
    stub = f"a: {{said: {said}}}"
    assert author.problems(f"{stub}\nfixture: {{outcome: {shown}}}") == []
    assert author.problems(f"{stub}\nfixture: {{outcome: shipped}}") == [
        f"The outcome should be shipped, but is {shown}."
    ]


def test_a_named_outcome_does_not_outlast_its_result(author):
    author.write("flow.yaml", JUDGES.replace("SCHEMA", NAMES))
    author.write("said.json", '{"said": "shipped"}')
    author.wf("run", "flow.yaml")
    author.write("said.json", "broken")
    assert "named_outcome" not in author.json("resume", "last", "--from", "a", code=1)["metadata"]
