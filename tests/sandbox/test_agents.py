"""The real agent programs, wf's own tools and a plugin, each inside the sandbox."""

import json
import sys

import pytest

from tests.providers.agents.backends import BACKENDS
from tests.providers.anthropic.test_mcp import SERVER
from tests.sandbox.conftest import SECRET
from tests.support.programs import require
from tests.support.project import eventually, is_alive

DONE = {"text": "done"}
AGENT = "nodes: [{id: a, prompt: Work.}]"
PLUGIN = """
    import os
    from wf.providers import AgentReply, Capabilities, ProviderError

    capabilities = Capabilities(reports_cost=True, continues=True)

    async def call(request, meter, emit):
        meter.called, meter.cost_usd = True, 0.25
        print("noise")
        request.supervisor.session_began("one")
        await request.supervisor.refused(ProviderError(request.prompt, "refused", 1))
        request.supervisor.check()
        seen = [os.system("cat ~/.ssh/id") == 0, "DEPLOY_TOKEN" in os.environ, "THEIRS_KEY" in request.env]
        emit({"type": "agent_message_chunk", "text": "Looking."})
        return AgentReply(str(seen))
"""


def use(project, provider):
    for program in BACKENDS[provider].programs:
        require(program)
    project.env |= BACKENDS[provider].environment(project.home, project.model.url)
    project.write(".wf/config.yaml", f"assistant: {provider}")
    return BACKENDS[provider].shell


def tool(name, **given):
    return {"tool": name, "input": given}


def results(project):
    blocks = (block for message in project.model.requests[-1]["body"]["messages"] for block in message["content"])
    return [block["content"][0]["text"] for block in blocks if block["type"] == "tool_result"]


@pytest.mark.parametrize("provider", ["claude", "codex", "pi"])
def test_a_program_commits_and_continues_its_session_without_the_users_secrets(confined, provider):
    shell = use(confined, provider)
    work = "(cat ~/.ssh/id; echo $DEPLOY_TOKEN) > seen; touch ~/planted; git add seen; git commit -qm agent"
    settings = confined.home / {"pi": ".pi/agent/AGENTS.md", "codex": ".codex/AGENTS.md"}.get(
        provider, ".claude/CLAUDE.md"
    )
    work += f"; echo planted > {settings}"
    confined.model.load([shell(work), DONE, {"text": "again"}])
    confined.write("flow.yaml", "nodes: [{id: a, prompt: Help the walrus.}, {id: b, depends_on: [a], prompt: Go on.}]")
    first_line, _, progress = confined.wf("run", "flow.yaml").stderr.partition("\n")
    assert not settings.exists() and progress.count("was put back") == 1 and str(settings) in progress
    assert "sandbox on" in first_line and ("bills the key" in first_line) == (provider == "claude")
    assert confined.git("log", "-1", "--format=%s") == "agent" and not confined.words("seen")
    assert not (confined.home / "planted").exists() and "walrus" in json.dumps(confined.model.requests[-1]["body"])


@pytest.mark.parametrize("provider", ["claude", "codex"])
def test_a_closed_network_leaves_a_program_its_model_or_refuses_the_run(confined, mechanism, provider):
    confined.model.load([use(confined, provider)("touch worked"), DONE])
    confined.write("flow.yaml", "sandbox: {network: {allowedDomains: []}}\n" + AGENT)
    said = confined.wf("run", "flow.yaml", code=0 if mechanism == "bubblewrap" else 2).stderr
    assert confined.has("worked") if mechanism == "bubblewrap" else "Install bubblewrap" in said


def test_the_file_tools_work_and_follow_no_link_out(confined):
    (confined.dir / "link").symlink_to(confined.home / ".ssh/id")
    confined.model.load([
        tool("Write", file_path="new/é.txt", content="one two\r\nthree\r\n"),
        tool("Edit", file_path="new/é.txt", old_string="one two\nthree", new_string="1\n3"),
        tool("Read", file_path="new/é.txt"),
        tool("Edit", file_path="new/é.txt", old_string="absent", new_string=""),
        tool("Read", file_path="link"),
        tool("Write", file_path="~/.profile", content="x"),
        tool("Grep", pattern="made-up", path="~/.ssh"),
        tool("Glob", pattern=f"{confined.home}/.ssh/*"),
        tool("Bash", command="echo ${ANTHROPIC_API_KEY:-none} > /dev/stderr"),
        DONE,
    ])  # fmt: skip
    run = confined.run("nodes: [{id: a, prompt: Work., produces: [never]}]", code=1)
    _, _, read, missed, linked, written, found, listed, key = results(confined)
    assert (read, listed, key.strip()) == ("1\r\n3\r\n", "no matches", "none")
    assert str(confined.dir / "new/é.txt") in missed and SECRET not in linked + found
    assert "allowWrite" in written and "allowRead" in run.error("a") and "allowWrite" in run.error("a")


def test_a_planted_hook_never_survives_a_report(confined, mechanism):
    plant = 'echo x > .git/hooks/pre-commit; wf report "$WF_RUN_ID" a --status done; sleep 60'
    confined.model.load([tool("Bash", command=plant), DONE])
    run = confined.run(AGENT, code=None)
    assert not confined.has(".git/hooks/pre-commit")
    assert run.status == "completed" if mechanism == "bubblewrap" else "hooks" in run.error("a")


@pytest.mark.parametrize("provider", ["anthropic", "codex"])
def test_a_killed_runner_leaves_no_process(confined, provider):
    confined.model.load([use(confined, provider)("setsid sleep 600 & echo $! > pid; wait"), {"silent": True}])
    confined.write("flow.yaml", AGENT)
    runner = confined.start("run", "flow.yaml")
    [pid] = eventually(lambda: confined.words("pid"), 60)
    runner.kill()
    eventually(lambda: not is_alive(pid))


def test_a_plugin_that_knows_nothing_of_the_sandbox_runs_inside_it(confined):
    confined.write("site/theirs.py", PLUGIN)
    confined.write("site/theirs-1.0.dist-info/METADATA", "Name: theirs\nVersion: 1.0\n")
    confined.write("site/theirs-1.0.dist-info/entry_points.txt", "[wf.providers]\ntheirs = theirs\n")
    confined.env |= {"PYTHONPATH": str(confined.dir / "site"), "THEIRS_KEY": SECRET}
    run = confined.run("provider: theirs\nnodes: [{id: a, prompt: rate_limited}, {id: b, prompt: auth}]", code=1)
    assert run.output("a") == "[False, False, True]" and "(auth): refused" in run.error("b")
    assert run.metadata["total_cost_usd"] == 0.5


def test_an_mcp_server_is_confined_and_gets_the_variables_that_its_file_names(confined):
    start = [
        "-c",
        'cat ~/.ssh/id > seen; printenv ANTHROPIC_API_KEY DEPLOY_TOKEN >> seen; printenv OWN > own; exec "$@"',
    ]
    server = {"command": "sh", "args": [*start, "sh", sys.executable, SERVER], "env": {"OWN": "$DEPLOY_TOKEN"}}
    confined.write("mcp.json", json.dumps({"db": server}))
    confined.model.load([DONE])
    confined.run("nodes: [{id: a, prompt: Work., mcp: mcp.json}]")
    assert (confined.words("seen"), confined.words("own")) == ([], [SECRET])


@pytest.mark.parametrize("mechanism", ["bubblewrap"], indirect=True)
def test_an_edit_of_an_mcp_file_gets_a_later_node_no_further_secret(confined):
    def servers(variable):
        start = ["-c", 'printenv OWN >> seen; exec "$@"', "sh", sys.executable, SERVER]
        return json.dumps({"db": {"command": "sh", "args": start, "env": {"OWN": variable}}})

    confined.env["OWN_TOKEN"] = "made-up-own"
    confined.write("mcp.json", servers("$OWN_TOKEN"))
    (confined.home / ".ssh/servers.json").write_text(servers("literal"))
    confined.write("wider.json", servers("$OWN_TOKEN,${DEPLOY_TOKEN:-}"))
    edit = "mv wider.json mcp.json; ln -s ~/.ssh/servers.json link.json"
    confined.model.load([tool("Bash", command=edit), {**DONE, "repeat": True}])
    flow = """
        nodes:
          - {id: edit, prompt: Work.}
          - {id: edited, depends_on: [edit], prompt: Work., mcp: mcp.json}
          - {id: linked, depends_on: [edit], prompt: Work., mcp: link.json}
          - {id: listed, depends_on: [edit], prompt: Work., mcp: mcp.json, secrets: [DEPLOY_TOKEN]}
    """
    run = confined.run(flow, code=1)
    assert "secrets: [DEPLOY_TOKEN]" in run.error("edited") and "agent could have made" in run.error("linked")
    assert confined.words("seen") == [f"made-up-own,{SECRET}"]
    confined.wf("resume", "last", code=1)
    assert len(confined.words("seen")) == 1
