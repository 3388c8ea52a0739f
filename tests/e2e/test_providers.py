"""Each provider through the installed command, with its real SDK or program and the scripted model."""

import json
import re
import time

import pytest

from tests.providers.agents.backends import BACKENDS, chosen
from tests.support.programs import require
from wf.providers.catalog import BUILT_IN

every_provider = pytest.mark.parametrize("provider", chosen("anthropic", "claude", "codex", "pi"))
SDKS = {"anthropic", "claude_agent_sdk", "openai_codex", "codex_cli_bin", "acp", "mcp"}
ASK = "nodes: [{id: ask, prompt: Go.}]"
PLUGIN = """
    from wf.providers import AgentReply, Capabilities

    capabilities = Capabilities(reports_tokens=False, reports_cost=True)

    async def call(request, meter, emit):
        meter.called, meter.cost_usd = True, 0.25
        return AgentReply(request.settings["greeting"] + request.prompt)
"""


@pytest.fixture
def backend(provider, project):
    chosen_backend = BACKENDS[provider]
    for program in chosen_backend.programs:
        require(program)
    project.env |= chosen_backend.environment(project.home, project.model.url)
    project.write(".wf/config.yaml", f"assistant: {provider}")
    return chosen_backend


@pytest.fixture
def plugin(project):
    project.write("site/theirs.py", PLUGIN)
    project.write("site/theirs-1.0.dist-info/METADATA", "Name: theirs\nVersion: 1.0\n")
    project.write("site/theirs-1.0.dist-info/entry_points.txt", "[wf.providers]\ntheirs = theirs\n")
    project.env["PYTHONPATH"] = str(project.dir / "site")


def tokens(record):
    counted = record["spend"]["tokens"]["value"]
    return counted["input"], counted["output"]


@pytest.mark.parametrize("provider", chosen("anthropic", "claude", "codex", "pi", "opencode"))
def test_two_nodes_share_a_session_and_each_records_its_own_spend(project, provider, backend):
    half = {"usage": {"input_tokens": 500, "output_tokens": 50}}
    project.model.load([backend.shell("echo $WF_NODE_PATH > made"), {"text": "héllo"}, {"text": "again"} | half])
    run = project.run("""
        nodes:
          - {id: first, prompt: Help the walrus.}
          - {id: second, prompt: Go on., depends_on: [first]}
    """)
    assert (run.output("first"), run.output("second"), project.read("made")) == ("héllo", "again", "first\n")
    assert "the walrus" in json.dumps(project.model.requests[-1]["body"])
    first, second = run.events("node_completed")
    assert first["binding"]["provider"] == provider
    assert (tokens(first), tokens(second)) == ((2000, 200), (500, 50))
    assert (run.metadata["total_tokens_in"], run.metadata["total_tokens_out"]) == (2500, 250)
    cost, later_cost = first["spend"]["costUsd"], second["spend"]["costUsd"]
    if BUILT_IN[provider].reports_cost:
        assert later_cost["value"] == pytest.approx(cost["value"] / 4) and cost["value"] > 0
        assert run.metadata["total_cost_usd"] == pytest.approx(cost["value"] * 1.25)
    else:
        assert cost == {"source": "unavailable", "reason": "unsupported"} and "total_cost_usd" not in run.metadata


# The others keep the header to themselves, or wait before wf hears of it.
@pytest.mark.parametrize("provider", ["anthropic", "claude", "pi"])
def test_a_rate_limit_is_waited_out_for_as_long_as_asked_and_progress_says_so(project, backend):
    arrivals = []

    def noted(step):
        return lambda _: arrivals.append(time.monotonic()) or step

    project.model.load([noted({"status": 429, "headers": {"retry-after": "2"}}), noted({"text": "done"})])
    project.write("flow.yaml", ASK)
    done = project.wf("run", "flow.yaml")
    assert done.stdout == "done\n" and arrivals[1] - arrivals[0] >= 2
    assert re.search(r"retrying +ask +in 2[.\d]* ?s \(rate_limited", done.stderr), done.stderr


@every_provider
def test_a_refused_key_ends_the_run_with_no_second_try(project, backend):
    project.model.load([{"status": 401, "repeat": True}])
    run = project.run(ASK, code=1)
    (failed,) = run.events("node_failed")
    assert failed["provider_failure"]["class"] == "auth" and not run.events("node_retry_scheduled")
    assert len(project.model.requests) == 1 or backend.retries_itself


def test_a_workflow_without_agents_imports_no_provider(project):
    project.write("flow.yaml", "provider: claude\nnodes: [{id: shell, bash: 'true'}]")
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = set(re.findall(r"^import time:.*\| +(\S+)$", project.wf("run", "flow.yaml").stderr, re.MULTILINE))
    assert "wf.engine.drive.driver" in imported
    assert not [name for name in imported if name.removeprefix("wf.providers.").partition(".")[0] in SDKS | {*BUILT_IN}]


def test_another_package_adds_a_provider_whose_declarations_shape_the_records(project, plugin):
    project.write(".wf/config.yaml", "assistants: {theirs: {greeting: 'Hi: '}}")
    run = project.run("nodes: [{id: ask, prompt: Go., provider: theirs, max_turns: 2}]")
    spend = run.events("node_completed")[0]["spend"]
    assert (run.output("ask"), spend["costUsd"]["value"]) == ("Hi: Go.", 0.25)
    assert spend["tokens"]["reason"] == "unsupported"
    assert [each["code"] for each in project.json("validate", "flow.yaml")["diagnostics"]] == ["ignored_option"]


def test_a_bug_in_an_added_provider_fails_its_node(project, plugin):
    run = project.run("nodes: [{id: ask, prompt: Go., provider: theirs}]", code=1)
    assert "greeting" in run.error("ask")


def test_a_missing_agent_is_a_warning_for_validate_and_refuses_a_run(project):
    project.write(".wf/config.yaml", "assistants: {mine: {command: no-such-agent --acp}}")
    project.write("flow.yaml", "nodes: [{id: a, bash: touch ran}, {id: b, prompt: Go., provider: mine}]")
    assert "no-such-agent" in project.wf("validate", "flow.yaml").stderr
    assert "no-such-agent" in project.wf("run", "flow.yaml", code=2).stderr and not project.has("ran")


def test_doctor_names_what_is_missing_with_its_fix_and_calls_no_model(project, plugin):
    project.write(".wf/config.yaml", "assistants: {mine: {command: no-such-agent}}")
    del project.env["ANTHROPIC_API_KEY"]
    checks = {check["name"]: check for check in project.json("doctor")["checks"]}
    assert {*BUILT_IN, "bun", "uv", "git", "tmux"} <= checks.keys()
    assert all(checks[name]["ready"] for name in ("claude", "codex", "theirs", "bash", "database"))
    assert not checks["mine"]["ready"] and "assistants.mine.command" in checks["mine"]["fix"]
    assert "fix: export ANTHROPIC_API_KEY=" in project.wf("doctor").stdout
    assert not project.model.requests and not project.model.other_requests


@pytest.mark.parametrize(("broken", "name"), [("config.yaml", "config.yaml"), ("wf.db", "database")])
def test_doctor_fails_on_what_every_run_needs(project, broken, name):
    (project.home / ".wf").mkdir()
    (project.home / ".wf" / broken).write_text("{ neither YAML nor a database\n" * 100)
    checks = project.json("doctor", code=1)["checks"]
    assert [check["name"] for check in checks if check["required"] and not check["ready"]] == [name]
