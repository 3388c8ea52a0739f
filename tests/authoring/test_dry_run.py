import pytest
from jsonschema import validate

from wf.records.json_schemas import record_schemas

TRIAGE = """
    nodes:
      - id: sort
        prompt: Bug or idea? $ARGUMENTS
        model: small
        output_format: {type: object, required: [kind], properties: {kind: {enum: [bug, idea]}}}
      - {id: fix, depends_on: [sort], when: "$sort.output.kind == 'bug'", bash: 'touch "$sort.output.kind"'}
"""


def states(run):
    return {step["site"]: step["state"] for step in run["trace"]}


def texts(run, site):
    return [call["text"] for step in run["trace"] if step["site"] == site for call in step["calls"]]


def test_it_shows_each_prompt_provider_and_model_and_changes_nothing(author):
    author.write(".wf/config.yaml", "tiers: {small: {provider: codex, model: tiny-1}}")
    author.write("flow.yaml", "worktree: {enabled: true}\n" + TRIAGE.replace("\n    ", "\n"))
    author.write("stubs.yaml", "sort: {kind: bug}\nfix: done")
    author.commit()
    said = author.wf("run", "flow.yaml", "It crashes", "--dry-run", "--stubs", "stubs.yaml")
    assert said.stdout.splitlines() == [
        "sort  stubbed  (agent, provider codex, model tiny-1)",
        "  prompt: Bug or idea? It crashes",
        '  output: {"kind":"bug"}',
        "fix  stubbed  (exec)",
        '  code: touch "bug"',
        "  output: done",
    ]
    assert not author.model.requests and not (author.home / ".wf").exists()
    assert (author.git("status", "--porcelain"), author.git("branch")) == ("", "* main")


def test_the_document_fits_its_schema_and_lists_unused_stubs(author):
    run = author.dry_run(TRIAGE, "sort: {kind: idea}\nfix: done")
    validate(run, record_schemas()["dry-run"])
    assert (states(run), run["unusedStubs"]) == ({"sort": "stubbed", "fix": "skipped"}, ["fix"])


def test_a_missing_stub_fails_unless_the_node_runs_under_all_done(author):
    flow = "nodes: [{id: a, bash: x, allow_failure: true}, {id: b, depends_on: [a], trigger_rule: all_done, bash: y}]"
    run = author.dry_run(flow, code=1)
    assert (run["outcome"], run["missingStubs"], run["toleratedMissingStubs"]) == ("completed", ["a"], ["b"])


def test_a_stub_is_held_to_the_schema_whether_it_is_a_value_or_text(author):
    assert author.dry_run(TRIAGE, """sort: '{"kind": "idea"}'""")["result"] == ""
    (error,) = author.dry_run(TRIAGE, "sort: {kind: chore}", code=1)["stubErrors"]
    assert "'chore' is not one of" in error


def test_included_nodes_are_named_after_their_include(author):
    author.write("part.yaml", "nodes: [{id: a, bash: x}, {id: b, depends_on: [a], bash: echo $a.output $INPUTS.to}]")
    run = author.dry_run("nodes: [{id: qa, include: part, with: {to: you}}]", "qa__a: hello\nqa__b: ok")
    assert texts(run, "qa__b") == ["echo hello you"]


def test_a_bad_reference_fails_as_it_would_for_real(author):
    flow = "nodes: [{id: a, bash: x}, {id: b, depends_on: [a], %s}]"
    assert "has no key 'n'" in author.dry_run(flow % "bash: y, env: {N: $a.output.n}", "a: {}\nb: ok", code=1)["error"]
    assert "not a whole number" in author.dry_run(flow % "bash: echo $(($a.output))", "a: z\nb: ok", code=1)["error"]


def test_calls_and_items_are_counted_apart(author):
    author.write("part.yaml", "nodes: [{id: mend, loop: {prompt: $INPUTS.file, until: DONE, max_iterations: 3}}]")
    flow = "nodes: [{id: each, include: part, fan_out: {items: '[1, 2, 3]', as: file, join: all_done}}]"
    stubs = "mend: {$items: [{$calls: [no, one <promise>DONE</promise>]}, {$fails: busy}, <promise>DONE</promise>]}"
    run = author.dry_run(flow, stubs)
    assert texts(run, "each.mend") == ["1", "1", "2", "3"]
    assert run["result"].startswith('["one",{"archon_failed":true,')


def test_a_stubbed_failure_has_an_exit_code_and_is_not_retried(author):
    flow = """
        nodes:
          - {id: a, bash: x, allow_failure: true, retry: {max_attempts: 5, on_error: all, delay_ms: 60s}}
          - {id: slow, bash: x, timeout: 1s, on_timeout: skip}
          - {id: b, depends_on: [a], trigger_rule: all_done, prompt: $a.execution.exitCode $a.execution.error}
    """
    run = author.dry_run(flow, "a: {$fails: broke, $exit-code: 7}\nslow: {$timeout: true}\nb: ok")
    assert (texts(run, "a"), texts(run, "b"), states(run)["slow"]) == (["x"], ["7 broke"], "skipped")


def test_until_bash_passes_unless_it_is_stubbed(author):
    flow = "nodes: [{id: mend, loop: {prompt: after $LOOP_PREV_OUTPUT, until_bash: touch ran, max_iterations: 3}}]"
    assert texts(author.dry_run(flow, "mend: x"), "mend") == ["after ", "touch ran"]
    assert texts(author.dry_run(flow, "mend: x\nmend:until_bash: {$calls: [false, true]}"), "mend")[2] == "after x"
    assert "max_iterations" in author.dry_run(flow, "mend: x\nmend:until_bash: false", code=1)["error"]


def test_a_gate_is_approved_reworked_rejected_or_left_open(author):
    flow = "nodes: [{id: g, approval: {message: Fine?, on_reject: {prompt: Mind $REJECTION_REASON}}}]"
    assert author.dry_run(flow)["outcome"] == "completed"
    reworked = author.dry_run(flow, "g: {$calls: [{decision: reject, text: tests}, approve]}\ng:on_reject: ok")
    assert texts(reworked, "g.g:on_reject") == ["Mind tests"]
    assert author.dry_run(flow, "g: reject\ng:on_reject: ok", code=1)["outcome"] == "cancelled"
    assert author.dry_run(flow, "g: {$pause: true}", code=3)["outcome"] == "paused"
    assert "one of: approve, reject" in author.dry_run(flow, "g: aprove", code=1)["stubErrors"][0]


@pytest.mark.parametrize(
    ("wait", "stub", "result"),
    [
        ("attention: Why?", "because", '{"text":"because"}'),
        ("attention: Which?, form: select, options: [{id: a}, {id: b}]", "b", '{"decision":"b","text":""}'),
        ("attention: Which?, form: multi_select, options: [{id: a}, {id: b}]", "[b, a]", '{"decisions":["b","a"],'),
        ("event: built, deadline_ms: 3d", "{payload: [1]}", '"event":"built","payload":[1]}'),
        ("event: built, deadline_ms: 3d", "expired", '{"status":"expired",'),
    ],
)
def test_a_wait_pauses_unless_it_is_stubbed(author, wait, stub, result):
    flow = (
        f"returns: w\nnodes: [{{id: nap, wait: {{duration_ms: 3d}}}}, {{id: w, depends_on: [nap], wait: {{{wait}}}}}]"
    )
    assert states(author.dry_run(flow, code=3)) == {"nap": "stubbed", "w": "paused"}
    assert result in author.dry_run(flow, f"w: {stub}")["result"]
    assert author.dry_run(flow, None, "--default-stubs")["outcome"] == "completed"


def test_an_answer_that_would_keep_a_loop_going_for_ever_fails_it(author):
    flow = "nodes: [{id: g, loop_group: {until: END, max_iterations: 1, nodes: [{id: ask, wait: {attention: More?}}]}}]"
    assert "its loop goes on" in author.dry_run(flow, "ask: yes", code=1)["error"]


def test_a_child_is_stubbed_whole_but_held_to_its_signature(author):
    author.write(
        "child.yaml",
        "inputs: {n: {type: integer}}\nnodes: [{id: r, bash: x, output_format: {type: object, required: [ok]}}]",
    )
    flow = "nodes: [{id: c, workflow: child, fan_out: {items: '%s', as: n}}]"
    assert author.dry_run(flow % "[1, 2]", "c: {$items: [{ok: 1}, {ok: 2}]}")["result"] == '[{"ok":1},{"ok":2}]'
    assert "'ok' is a required" in author.dry_run(flow % "[1]", "c: {}", code=1)["stubErrors"][0]
    assert "must be of type integer" in author.dry_run(flow % "[true]", "c: {ok: 1}", code=1)["error"]


def test_default_stubs_give_readers_what_they_need(author):
    flow = """
        nodes:
          - {id: scan, bash: x}
          - id: each
            depends_on: [scan]
            prompt: $INPUTS.item on $BASE_BRANCH
            fan_out: {items: $scan.output.found.files}
          - {id: told, loop: {prompt: go, until: DONE, max_iterations: 1}}
          - {id: group, loop_group: {until: DONE, max_iterations: 1, nodes: [{id: inner, prompt: go}]}}
    """
    assert texts(author.dry_run(flow, None, "--default-stubs"), "each.each") == ["stub on main"]


@pytest.mark.parametrize(
    "schema",
    [
        "{type: integer, exclusiveMinimum: 7, multipleOf: 7}",
        "{type: number, exclusiveMinimum: 0, exclusiveMaximum: 1}",
        "{type: ['null', string], minLength: 9}",
        "{type: array, minItems: 3, items: {type: integer, maximum: -2}}",
        "{type: string, pattern: '^v[0-9]$', examples: [v1]}",
        "{allOf: [{required: [a], properties: {a: {const: 2}}}, {required: [b], properties: {b: {type: boolean}}}]}",
        "{$ref: '#/$defs/t', $defs: {t: {type: object, properties: {k: {type: array, items: {$ref: '#/$defs/t'}}}}}}",
    ],
)
def test_a_made_up_stub_fits_its_schema(author, schema):
    run = author.dry_run(f"nodes: [{{id: a, prompt: x, output_format: {schema}}}]", None, "--default-stubs")
    assert (run["outcome"], run["stubErrors"]) == ("completed", [])


def test_secrets_and_terminal_escapes_are_not_shown(author):
    author.write("flow.yaml", 'nodes: [{id: a, prompt: "\\e[2J$ARGUMENTS"}]')
    said = author.wf("run", "flow.yaml", author.env["ANTHROPIC_API_KEY"], "--dry-run", "--default-stubs")
    assert "  prompt: [REDACTED]\n" in said.stdout


def test_exec_code_runs_in_a_clone_that_cannot_reach_the_repository(author, monkeypatch):
    author.write("kept.txt", "committed")
    author.commit()
    author.write("kept.txt", "edited")
    monkeypatch.setenv("GIT_DIR", str(author.dir / ".git"))
    flow = "nodes: [{id: a, bash: 'cat kept.txt; git remote; git branch extra; rm kept.txt'}]"
    run = author.dry_run(flow, "exec-code: true")
    assert (run["result"], states(run)) == ("committed", {"a": "completed"})
    assert (author.read("kept.txt"), author.git("branch")) == ("edited", "* main")


@pytest.mark.parametrize(("dialect", "code"), [("archon", 0), ("wf", 1)])
def test_exec_code_runs_until_bash_only_in_the_wf_dialect(author, dialect, code):
    flow = f"dialect: {dialect}\nnodes: [{{id: mend, loop: {{prompt: Go., until_bash: 'false', max_iterations: 2}}}}]"
    document = author.dry_run(flow, "exec-code: true\nmend: x", code=code)
    assert ("max_iterations" in (document.get("error") or "")) == (dialect == "wf")
