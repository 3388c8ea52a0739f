import subprocess
import sys
from pathlib import Path

import pytest

from tests.providers.anthropic.harness import DONE, use
from tests.support.project import eventually, is_alive
from wf.providers.protocol import Meter, ProviderError

SERVER = str(Path(__file__).with_name("mcp_server.py"))
STDIO = {"my.db": {"command": sys.executable, "args": [SERVER], "env": {"OWN": "its"}}}


def test_a_stdio_server_serves_one_call_and_is_stopped(agent):
    agent.env["MARK"] = "mine"
    script = use("mcp__my_db__fail"), use("mcp__my_db__die"), use("mcp__my_db__whoami"), DONE
    agent.call(*script, mcp_servers=STDIO, allowed_tools=("mcp__my.db",), denied_tools=("mcp__my_db__die",))
    updates = agent.events("tool_call_update")
    assert [update["status"] for update in updates] == ["failed", "failed", "completed"]
    pid, *variables = updates[2]["output"].split()
    assert variables == ["mine", "its"] and not is_alive(int(pid))
    assert agent.events("mcp_server_status")[0]["status"] == "connected"


def test_a_server_that_dies_fails_its_tools_but_not_the_call(agent):
    assert agent.call(use("mcp__my_db__die"), use("mcp__my_db__whoami"), DONE, mcp_servers=STDIO).text == "done"
    assert [update["status"] for update in agent.events("tool_call_update")] == ["failed", "failed"]


def test_cancelling_stops_a_busy_server(agent):
    pid = agent.cwd / "pid"
    agent.cancel_when(lambda: pid.exists() and pid.read_text(), use("mcp__my_db__hang"), mcp_servers=STDIO)
    eventually(lambda: not is_alive(int(pid.read_text())))


def test_cancelling_stops_a_server_that_never_answers(agent):
    pid = agent.cwd / "pid"
    servers = {"mute": {"command": "bash", "args": ["-c", "echo $$ > pid; exec sleep 60"]}}
    agent.cancel_when(lambda: pid.exists() and pid.read_text(), mcp_servers=servers)
    eventually(lambda: not is_alive(int(pid.read_text())))


@pytest.mark.parametrize(
    ("config", "cause"),
    [({"command": "./absent"}, "absent"), ({"command": "bash", "args": ["-c", "echo no token >&2"]}, "no token")],
)
def test_a_server_that_cannot_start_fails_before_any_spend(agent, config, cause):
    with pytest.raises(ProviderError, match=cause) as caught:
        agent.call(DONE, mcp_servers={"db": config})
    assert (caught.value.failure_class, agent.meter) == ("misconfigured", Meter())
    assert agent.events("mcp_server_status")[0]["status"] == "failed"


def test_a_missing_extra_is_named(agent, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(ProviderError, match=r"mcp extra: .* pip install mcp"):
        agent.call(DONE, mcp_servers=STDIO)


@pytest.mark.parametrize(("kind", "path"), [("http", "mcp"), ("sse", "sse")])
def test_a_remote_server_gets_its_headers(agent, kind, path):
    with subprocess.Popen([sys.executable, SERVER, kind], stdout=subprocess.PIPE) as server:
        try:
            config = {"type": kind, "url": f"http://127.0.0.1:{int(server.stdout.readline())}/{path}"}
            output, _ = agent.tool(
                use("mcp__db__whoami"), mcp_servers={"db": config | {"headers": {"x-token": "dummy"}}}
            )
            assert int(output.split()[0]) == server.pid
            with pytest.raises(ProviderError, match="'db' did not start"):
                agent.call(DONE, mcp_servers={"db": config})
        finally:
            server.kill()
