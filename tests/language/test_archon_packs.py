"""Workflows and settings as they are published for newer Archon releases."""

import pytest

ONE = "nodes: [{id: a, bash: 'true'}]"


@pytest.mark.parametrize(
    ("config", "name"),
    [
        ("attentionNotices: [{platform: slack, destination: C1}]", "attentionNotices"),
        ("paths: {worktrees: /elsewhere}", "paths"),
        ("container: {memoryMb: 512}", "container.memoryMb"),
        ("assistants: {claude: {model: opus, claudeBinaryPath: /bin/claude}}", "assistants.claude.claudeBinaryPath"),
        ("tiers: {small: {provider: claude, model: haiku, thinking: disabled}}", "tiers.small.thinking"),
        ("workflows: {fromTheFuture: 1}", "fromTheFuture"),
        ("fromTheFuture: 1", "fromTheFuture"),
    ],
)
def test_a_setting_that_wf_ignores_is_named(folder, config, name):
    folder.write(".archon/config.yaml", config)
    (found,) = folder.compile(ONE).diagnostics
    assert (found.severity, found.file) == ("warning", ".archon/config.yaml") and f"`{name}`" in found.message


def test_settings_that_are_honoured_or_change_no_run_are_not(folder):
    folder.write(
        ".archon/config.yaml", "botName: A\nstreaming: {}\nassistants: {pi: {enableExtensions: false}, codex: }"
    )
    assert folder.problems(ONE) == []


def test_a_published_pack_includes_across_its_folders(folder):
    folder.write("check/check.yaml", "name: demo-check\nnodes: [{id: a, bash: echo own}]")
    ship = "nodes: [{id: c, include: demo-check}]"
    assert folder.problems(ship, "ship/ship.yaml") == [("error", "missing_workflow")]
    folder.write("archon-plugin.json", "{}")
    folder.write(".wf/workflows/other.yaml", "name: demo-check\nnodes: [{id: b, bash: echo other}]")
    plan = folder.plan(ship, "ship/ship.yaml")
    assert (list(plan.graph.nodes), plan.dialect) == (["c__a"], "archon")
    assert [folder.target(name).require().dialect for name in ("demo-check", "ship")] == ["wf", "archon"]


def test_a_script_of_a_published_pack_is_frozen_with_its_workflows_folder(folder):
    folder.write("archon-plugin.json", "{}")
    folder.write("ship/scripts/stage.py", "print(1)")
    sibling = folder.write("ship/bin/check.py", "print(2)")
    assert str(sibling) in folder.compile("nodes: [{id: a, script: stage}]", "ship/main.yaml").source.files


SORTS = """
nodes:
  - id: a
    prompt: Sort it.
    output_format:
      type: object
      required: [kind, ok, why]
      properties: {kind: {enum: [bug]}, ok: {type: boolean}, why: {type: string}}
  - {id: b, bash: echo}
"""


@pytest.mark.parametrize("field", [None, "kind", "ok"])
def test_returns_may_be_a_mapping(folder, field):
    plan = folder.plan(f"returns: {{node: a{f', outcome: {field}' if field else ''}}}{SORTS}")
    assert (plan.graph.returns, plan.outcome_field) == ("a", field)


@pytest.mark.parametrize(
    ("key", "severity"), [("summary: why", "warning"), ("ends: [bug]", "warning"), ("waits: on", "error")]
)
def test_other_keys_of_returns_are_named(folder, key, severity):
    text = f"dialect: archon\nreturns: {{node: a, outcome: kind, {key}}}{SORTS}"
    assert folder.problems(text) == [(severity, "unsupported")]


@pytest.mark.parametrize(
    ("returns", "code"),
    [
        ("{node: c}", "unknown_node"),
        ("{outcome: kind}", "invalid_value"),
        ("{node: a, outcome: knd}", "invalid_field"),
        ("{node: a, outcome: why}", "invalid_field"),
        ("{node: a, outcome: kind}\noutcome_field: ok", "invalid_field"),
    ],
)
def test_a_mapping_under_returns_is_checked(folder, returns, code):
    assert ("error", code) in folder.problems(f"dialect: archon\nreturns: {returns}{SORTS}")


IMPORTS = "import {\n  emit,\n  input,\n} from 'archon:script';"


def test_an_import_of_archons_module_is_named_where_a_script_would_load_it(folder):
    folder.write("pack/.shared/io.ts", IMPORTS)
    folder.write("pack/w/scripts/direct.ts", IMPORTS)
    folder.write("pack/w/scripts/indirect.ts", "import { read } from '../../.shared/io';")
    folder.write("pack/w/scripts/free.ts", "import type { A } from 'archon:script';\n// import 'archon:script'")

    def named(script):
        compiled = folder.compile(f"nodes: [{{id: a, runtime: bun, script: {script}}}]", "pack/w/w.yaml")
        return [(found.severity, found.file, found.line) for found in compiled.diagnostics]

    assert named("direct") == [("error", "pack/w/scripts/direct.ts", 4)]
    assert named("indirect") == [("error", "pack/.shared/io.ts", 4)]
    assert named("\"import 'archon:script'\"") == [("error", "pack/w/w.yaml", 1)]
    assert named("free") == []


@pytest.mark.parametrize(
    ("provider", "options", "problems"),
    [("pi", {"thinking": "off"}, []), ("claude", {}, [("warning", "invalid_value")])],
)
def test_only_pi_takes_a_level_of_thinking(folder, provider, options, problems):
    text = f"dialect: archon\nprovider: {provider}\nnodes: [{{id: a, prompt: Go., thinking: off}}]"
    assert (folder.nodes(text)["a"].action.settings.options, folder.problems(text)) == (options, problems)


@pytest.mark.parametrize(
    "key",
    [
        "on: {webhook: {}}",
        "on: {webhook: {secret: HOOK, match: opened}}",
        "on: {webhook: {secret: HOOK, filter: {action: opened}}}",
        "notify: [{bash: ls}]",
    ],
)
def test_no_part_of_a_malformed_trigger_or_notifier_is_kept(folder, key):
    assert folder.compile(f"dialect: archon\n{key}\n{ONE}").plan is None


def test_a_malformed_notifier_in_archons_config_is_an_error(folder):
    folder.write(".archon/config.yaml", "notify: [{bash: ls}]")
    assert folder.problems(ONE) == [("error", "missing_key")]
