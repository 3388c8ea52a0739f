"""With `--json`, stdout is one document that its schema describes, whatever happened."""

import json
from functools import cache
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from tests.support.random_flows import LedgerAgent, to_its_end, write_random_flow

SCHEMAS = Path(__file__).resolve().parents[2] / "schemas"
WORKFLOW = """
    nodes:
    - {id: a, prompt: Hi, surprise: 1}
    - {id: file, bash: echo x > $ARTIFACTS_DIR/made}
    - {id: gate, depends_on: [a], approval: {message: Go?}}
    - {id: ask, wait: {attention: Which?, form: select, options: [{id: x, label: X}], labels: {team: ops}}}
    - {id: event, wait: {event: built, deadline_ms: 1h}}
    - {id: end, depends_on: [gate], bash: test -e go}
"""
STORY = (
    ("run flow.yaml", 3, "run"),
    ("status", 0, "status"),
    ("wait last", 3, "run"),
    ("approve last --node gate", 3, "run"),
    ("answer last --choose x", 3, "run"),
    ("signal last built --data null", 1, "run"),
    ("resume last", 1, "run"),
    ("get last", 0, "run"),
    ("get last --verbose", 0, "run"),
    ("get last --verbose --events", 0, "run"),
    ("output last a", 0, "output"),
    ("artifacts last", 0, "artifacts"),
    ("run flow.yaml", 3, "run"),
    ("reject last --node gate", 1, "run"),
    ("run flow.yaml", 3, "run"),
    ("cancel last", 0, "run"),
    ("status last", 0, "status"),
    ("runs", 0, "runs"),
    ("wake", 0, "runs"),
    ("validate flow.yaml", 0, "validate"),
    ("validate flow.yaml --strict", 1, "validate"),
    ("list", 0, "list"),
    ("doctor", 0, "doctor"),
)


@cache
def validator(name):
    return Draft202012Validator(json.loads((SCHEMAS / f"{name}.json").read_text()))


def test_each_command_prints_its_document(flows):
    flows.save("flow.yaml", WORKFLOW)
    for command, code, schema in STORY:
        validator(schema).validate(flows.cli(*command.split(), "--json", code=code).json)


def test_the_documents_of_a_nested_run(flows):
    flows.agent = LedgerAgent()
    write_random_flow(flows.dir, 1)
    run = to_its_end(flows, "run", "flow.yaml")
    validator("run").validate(run.document)
    for event in run.log:
        validator("event").validate(event)


def test_the_documents_of_a_live_run(flows):
    run = flows.run("""
        - id: a
          timeout: 60s
          bash: ['wf status --json > status.json', 'wf get last --json --verbose > run.json']
    """)
    status, live = json.loads(flows.read("status.json")), json.loads(flows.read("run.json"))
    validator("status").validate(status)
    validator("run").validate(live)
    [entry] = status["runs"][0]["active"]
    assert (entry["attempt"], entry["index"], entry["total"], entry["timeout_secs"]) == (0, 1, 2, 60)
    assert (live["id"], live["status"], live["terminal_record"]) == (run.id, "running", None)


@pytest.mark.parametrize(
    ("command", "code", "error"),
    [
        ("get last", 1, "not_found"),
        ("get 0123", 1, "not_found"),
        ("output % a", 1, "not_found"),
        ("cancel 0123", 1, "not_found"),
        ("resume 0123", 2, "not_found"),
        ("wait 0123", 2, "not_found"),
        ("run", 2, "bad_usage"),
        ("runs --status lost", 2, "bad_usage"),
        ("run flow.yaml --stay soon", 2, "bad_usage"),
        ("run broken.yaml", 2, "invalid_workflow"),
        ("run flow.yaml --input novalue", 2, "invalid_inputs"),
        ("run flow.yaml --input a=1 --input a=2", 2, "invalid_inputs"),
        ("run flow.yaml --input-file a=absent", 2, "invalid_inputs"),
    ],
)
def test_a_failure_is_a_document_too_and_leaves_no_run(flows, command, code, error):
    flows.save("flow.yaml", "- {id: a, bash: 'true'}")
    flows.save("broken.yaml", "- {id: a}")
    said = flows.cli(*command.split(), "--json", code=code)
    validator("error").validate(said.json)
    assert (said.json["error"], bool(said.err), flows.cli("runs", "--json").json["total"]) == (error, True, 0)


def test_validate_reports_two_files_of_one_name(project):
    for file in ("a", "b"):
        project.write(f".wf/workflows/{file}.yaml", "name: same\nnodes: [{id: a, bash: echo}]")
    found = project.json("validate", code=1)["diagnostics"]
    assert [each["code"] for each in found] == ["ambiguous_workflow"] * 2
