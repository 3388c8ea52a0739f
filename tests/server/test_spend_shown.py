"""What the console says that an agent spent and ran."""

import re

from wf.providers.events import tool_call
from wf.server.export import run_page
from wf.server.view.conversation import Conversation


def test_cards_and_timeline_rows_show_the_spend_of_all_attempts_as_wf_get_does(flows):
    flows.agent.script = ["one"] * 6
    run = flows.run("""
        - {id: a, prompt: Go}
        - {id: g, depends_on: [a], loop_group: {max_iterations: 1, until_bash: 'true', nodes: [{id: b, prompt: Go}]}}
        """)
    flows.cli("resume", run.id, "--from", "a")
    page, table = run_page(flows.context, run.row), flows.cli("get", run.id).out
    for key in ("a", "g"):
        shown = re.findall(f'(?s)data-node="{key}".*?class="spend"[^>]*>(.*?)<', page)
        assert shown == re.findall(rf"(?m)^{key} .*(\$[\d.]+)", table) * 2 == ["$0.50"] * 2


def test_a_forks_nodes_show_only_what_the_fork_spent(flows):
    flows.commit()
    flows.agent.script = ["one"] * 3
    first = flows.run("nodes: [{id: a, prompt: Go}, {id: b, depends_on: [a], prompt: Go}]", worktree=True)
    flows.cli("fork", first.id, "--from", "b")
    page, table = run_page(flows.context, flows.context.find("last")), flows.cli("get", "last").out
    assert re.findall(r"(?m)^(\w) .*(\$[\d.]+)", table) == [("b", "$0.25")]
    assert re.findall('class="spend"[^>]*>(.*?)<', page) == ["$0.25"] * 2


def test_a_tool_call_without_a_title_shows_its_command():
    said = Conversation()
    said.hear(tool_call("1", "Bash", raw_input={"description": "Test it", "command": "make test"}))
    said.hear(tool_call("2", "Odd", raw_input=["x"]))
    assert [remark.title for remark in said.remarks] == ["make test", ""]
