import pytest

from tests.providers.anthropic.harness import use
from wf.providers.anthropic.permissions import Permissions


@pytest.mark.parametrize(
    ("allowed", "denied", "offered", "warned"),
    [
        (None, ("Bash", "write"), ["Read", "Edit", "Glob", "Grep"], False),
        (("Read", "Bash"), ("Bash",), ["Read"], False),
        ((), (), None, False),
        (("Read", "WebSearch"), (), ["Read"], True),
        (("Read", "Write(docs/**)"), (), ["Read"], True),
        (("Read", "Bash"), ("Bash(rm:*)",), ["Read"], True),
    ],
)
def test_only_allowed_tools_are_offered_or_run(agent, allowed, denied, offered, warned):
    message, failed = agent.tool(use("Bash", command="touch ran"), allowed_tools=allowed, denied_tools=denied)
    assert failed and "not available" in message and not (agent.cwd / "ran").exists()
    tools = agent.bodies[0].get("tools")
    assert (tools and [tool["name"] for tool in tools]) == offered
    assert bool(agent.events("warning")) == warned


def test_a_pattern_limits_bash_and_the_model_is_told(agent):
    rules = ("Bash(echo:*)",)
    assert agent.tool(use("Bash", command="echo 'a; b'"), allowed_tools=rules) == ("a; b\n", False)
    assert "echo:*" in agent.bodies[0]["tools"][0]["description"]
    assert agent.tool(use("Bash", command="echo a; touch ran"), allowed_tools=rules)[1]
    assert not (agent.cwd / "ran").exists()


RULES = Permissions(["Bash(git:*)", "Bash(npm run *)", "Bash(make test | tail)", "Bash(ls)"], [])


@pytest.mark.parametrize(
    "command", ["git", "git  log HEAD~2", 'git commit -m "a && b"', "npm run test:unit", "make test | tail", "ls"]
)
def test_a_matching_command_is_allowed(command):
    assert RULES.allows_command(command)


@pytest.mark.parametrize(
    "command",
    [
        "gitk",
        "'git x' y",
        "git log && touch x",
        "git log | sh",
        "git log\ntouch x",
        "git log > x",
        "git $(touch x)",
        'git "`touch x`"',
        "git <(touch x)",
        "git 'unclosed",
        "X=1 git log",
        "npm install",
        "ls -l",
        "",
    ],
)
def test_anything_else_is_refused(command):
    assert not RULES.allows_command(command)


@pytest.mark.parametrize("rule", ["Bash()", "Bash(", "Bash(:*)", "Bash(touch ?)"])
def test_a_malformed_pattern_allows_nothing(rule):
    assert not Permissions([rule], []).allows_command("touch x")


@pytest.mark.parametrize("rule", ["mcp__my.db", "mcp__my_db__*", "mcp__*", "mcp__my_db__query"])
def test_mcp_tools_are_named_singly_or_by_server(rule):
    assert Permissions([rule], []).offers("mcp__my_db__query")
    assert not Permissions(None, [rule]).offers("mcp__my_db__query")
    assert not Permissions([rule], []).offers("Bash")
