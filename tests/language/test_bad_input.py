"""Files as people save them, files past a limit, and values of the wrong shape anywhere."""

import copy
import json
import random
import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator

from wf.language.compiler import compile_text
from wf.language.json_schemas import workflow_schema
from wf.language.reading import order
from wf.providers.catalog import capabilities

PLAIN = "name: café\nnodes:\n  - id: a\n    bash: |\n      echo on\n      echo é\n  - {id: b, command: c}\n"
FLAG = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
CHOICES = [{"id": "red", "label": "Red"}]
EVERYTHING = {
    "name": "all",
    "dialect": "wf",
    "provider": "claude",
    "model": ["@x", "large"],
    "env": {"A": "$INPUTS.n"},
    "inputs": {"n": {"type": ["integer"], "enum": [1], "default": 1}},
    "budget": {"max_duration": "1h"},
    "worktree": {"enabled": True, "setup": "x"},
    "container": {"enabled": False},
    "deprecated": {"message": "x"},
    "tags": ["x"],
    "returns": "a",
    "outcome_field": "ok",
    "nodes": [
        {
            "id": "a",
            "prompt": "x",
            "output_format": FLAG,
            "mcp": {"path": "m", "optional": True},
            "denied_tools": ["Bash"],
        },
        {"id": "b", "depends_on": ["a"], "command": "c", "context": {"resume": "a"}, "when": "$a.ok == true"},
        {"id": "c", "prompt": "x", "agents": {"s": {"description": "x", "prompt": "x"}}, "retry": {"max_attempts": 1}},
        {"id": "d", "depends_on": ["a"], "bash": ["x"], "with": {"v": {"from": "$a.output.ok"}}, "produces": ["x"]},
        {"id": "e", "script": "f(1)", "runtime": "uv", "deps": ["x"], "fan_out": {"items": [1], "as": "i"}},
        {"id": "f", "loop": {"prompt": "x", "until_field": "ok", "max_iterations": 1}, "output_format": FLAG},
        {"id": "g", "loop_group": {"until": "X", "max_iterations": 1, "nodes": [{"id": "h", "cancel": "x"}]}},
        {"id": "i", "approval": {"message": "x", "on_reject": {"prompt": "x"}}, "template": "jinja"},
        {"id": "j", "wait": {"attention": "x", "form": "select", "options": CHOICES, "labels": {"k": "v"}}},
        {"id": "k", "depends_on": ["j"], "wait": {"event": "$j.output.text", "deadline_ms": 1}},
        {"id": "l", "include": "other", "with": {"n": 1}},
        {"id": "m", "include": "other", "fan_out": {"items": "[1]", "as": "n"}},
        {"id": "n", "workflow": "other", "input": "x", "fan_out": {"items": "[1]", "as": "n", "max_parallel": "all"}},
    ],
}
JUNK = [None, "", " ", "$a.output", "\0", 0, -1.5, True, [], [[]], [None], {}, {"x": {}}]


@pytest.fixture(autouse=True)
def other_files(folder):
    folder.write("commands/c.md", "One.\nTwo.")
    folder.write("other.yaml", "inputs: {n: {}}\nnodes: [{id: a, bash: x}]")


def test_a_bom_and_crlf_change_nothing(folder):
    clean = folder.plan(PLAIN)
    folder.write("commands/c.md", "\ufeffOne.\r\nTwo.".encode())
    assert folder.plan(("\ufeff" + PLAIN.replace("\n", "\r\n")).encode()) == clean


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (PLAIN.encode("utf-16"), "UTF-16"),
        (PLAIN.encode("cp1252"), "UTF-8"),
        (PLAIN.replace("  ", "\t").encode(), "tab"),
        (f"```yaml\n{PLAIN}```".encode(), "code fence"),
        (PLAIN.replace("name: ", "name:\u00a0").encode(), "no-break space"),
        (PLAIN.replace("command: ", "command:\u00a0").encode(), "no-break space"),
        (PLAIN.replace("  ", "\u00a0\u00a0").encode(), "no-break space"),
        (f"{PLAIN}\u00a0\u00a0\u00a0\u00a0when: x".encode(), "no-break space"),
        (b"", "empty"),
        (b"- a", "mapping"),
        (b"steps: []", "nodes"),
        (b"#" * (5 * 1024 * 1024 + 1), "5 MiB"),
        (b"x-deep: " + b"[" * 200, "100 levels"),
        (
            b"a0: &a0 [1]\n" + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(30)),
            "1,000,000",
        ),
        (b"nodes:\n" + b"".join(b"- {id: n%d, bash: x}\n" % n for n in range(50_001)), "50,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_names_its_cause(folder, data, cause):
    (found,) = folder.compile(data).diagnostics
    assert found.severity == "error" and cause in found.message


@pytest.mark.parametrize("deep", ["x-deep: " + "[" * 101, "x-deep: " + "{a: " * 101, "- " * 101])
def test_deep_nesting_late_in_a_large_file_is_refused_before_it_is_parsed(folder, deep):
    filler = "# filler\n" * 10_000
    (found,) = folder.compile(f"x-broken: *nothing\n{filler}{deep}").diagnostics
    assert "100 levels" in found.message
    assert folder.problems(f"{PLAIN}{filler}x-text: |\n  {deep}") == []


def test_no_break_spaces_in_prose_stay(folder):
    prose = "Note:\u00a0est-ce fini\u00a0?"
    assert folder.plan(f"description: {prose}\n{PLAIN}").description == prose


def test_only_a_plain_key_merges(folder):
    plan = folder.plan("""inputs: {a: {default: {<<: {x: 1}}}, b: {default: {"<<": 1}}}\nnodes: [{id: a, bash: x}]""")
    assert [spec.default.value for spec in plan.inputs.values()] == [{"x": 1}, {"<<": 1}]


def test_includes_count_towards_the_node_limit(folder):
    for name, body in (("f0", "bash: x"), ("f1", "include: f0"), ("f2", "include: f1")):
        folder.write(f"{name}.yaml", "nodes:\n" + "".join(f"- {{id: n{n}, {body}}}\n" for n in range(40)))
    (found,) = folder.target("f2.yaml").diagnostics
    assert "50,000" in found.message


def test_large_includes_are_refused_before_they_are_parsed(folder):
    folder.write("half.yaml", "nodes:\n" + "".join(f"- {{id: n{n}, bash: x}}\n" for n in range(25_001)) + "]")
    (found,) = folder.compile("nodes: [{id: a, include: half}, {id: b, include: half}]").diagnostics
    assert "50,000" in found.message


def test_a_damaged_parse_cache_is_ignored(folder):
    text = PLAIN + "#" * 3000
    plan = folder.plan(text)
    (entry,) = (folder.home / ".wf/cache/yaml").iterdir()
    assert folder.plan(text) == plan
    entry.write_bytes(entry.read_bytes()[:-9])
    assert folder.plan(text) == plan


def test_the_editor_schema_agrees_with_the_compiler(folder):
    validator = Draft202012Validator(workflow_schema())
    assert folder.plan(json.dumps(EVERYTHING)).name == "all" and validator.is_valid(EVERYTHING)
    assert not validator.is_valid({"nodes": [{"id": "a", "bash": "x", "depend_on": []}]})


def places_in(value, path=()):
    for step, child in (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    ):
        yield (*path, step)
        yield from places_in(child, (*path, step))


@pytest.mark.parametrize("dialect", ["wf", "archon"])
def test_junk_anywhere_is_a_diagnostic_or_a_plan(folder, dialect):
    chance = random.Random(dialect)
    for *path, last in places_in(EVERYTHING):
        changed = holder = copy.deepcopy({**EVERYTHING, "dialect": dialect})
        for step in path:
            holder = holder[step]
        holder[last] = chance.choice(JUNK)
        compiled = compile_text(json.dumps(changed), "all", folder.places, capabilities)
        assert (compiled.plan is None) == any(found.severity == "error" for found in compiled.diagnostics)


def test_upstream_checks_agree_with_a_plain_search(monkeypatch):
    monkeypatch.setattr(order, "_PRODUCERS_PER_PASS", 7)
    chance, names = random.Random(1), [f"n{n}" for n in range(40)]
    edges = {name: chance.sample(names[:n], min(n, chance.randrange(3))) for n, name in enumerate(names)}
    pairs = [(reader, producer) for reader in names for producer in names]
    expected = {(reader, producer) for reader, producer in pairs if producer not in order.upstream_of(edges, reader)}
    assert order.not_upstream(edges, names, pairs) == expected


def test_a_plain_workflow_imports_nothing_heavy(folder):
    folder.write("my.yaml", json.dumps({"nodes": [{"id": "a", "bash": "x", "output_format": FLAG}]}))
    program = (
        "import sys; from wf.language import compiler, places\n"
        "compiler.compile_target('my.yaml', places.find_places(), None).require()\n"
        "print([name for name in ('jsonschema', 'jinja2', 'tree_sitter') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=folder.path, text=True) == "[]\n"
