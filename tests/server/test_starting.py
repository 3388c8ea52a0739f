"""The list of workflows, and the form that starts one."""

import re

from playwright.sync_api import expect

from tests.server.served import RUNS


def open_form(server, page, name, workflow):
    server.define(name, workflow)
    page.goto(f"{server.url}/workflows/{name}")
    return page.get_by_role("button", name="Start the run")


def shown(server, page):
    expect(page.locator("#status")).to_have_text("completed")
    return server.output("last", "show")


def test_a_bad_input_is_named_at_its_field_which_takes_the_focus(server, page):
    workflow = """
        inputs: {files: {type: array}, limits: {type: [object, integer]}, count: {type: integer, required: true}}
        nodes: [{id: show, bash: echo "$INPUTS_FILES $INPUTS_LIMITS $INPUTS_COUNT"}]
    """
    start = open_form(server, page, "typed", workflow)
    files, limits, count = map(page.get_by_label, ("files", "limits", "count"))
    files.fill("a.py, b.py")
    limits.fill("[1]")
    start.click()
    expect(files).to_be_focused()
    expect(files).to_have_accessible_description('files needs a JSON array, such as ["a", "b"].')
    expect(limits).to_have_accessible_description(
        'limits needs a JSON object, such as {"key": "value"} or a whole number.'
    )
    expect(count).to_have_accessible_description("count needs a whole number.")
    files.fill('["a.py"]')
    expect(files).to_have_accessible_description("")
    limits.fill("2")
    count.fill("1.5")
    start.click()
    expect(count).to_be_focused()
    count.fill("3")
    start.click()
    assert shown(server, page) == '["a.py"] 2 3'


def test_a_field_grows_with_its_text(server, page):
    open_form(server, page, "wordy", "inputs: {brief: {}}\nnodes: [{id: a, bash: 'true'}]")
    for field in (page.get_by_label("brief"), page.get_by_label("Message")):
        width = field.bounding_box()["width"]
        field.fill("Many words. " * 70)
        assert field.evaluate("it => it.scrollHeight <= it.clientHeight") and field.bounding_box()["width"] == width


def test_an_input_that_a_node_needs_is_not_called_optional(server):
    workflow = """
        inputs: {always: {}, passed: {}, rarely: {}, rebound: {}, unread: {}, preset: {default: x}}
        nodes:
          - {id: a, bash: echo $INPUTS.always $INPUTS.preset $INPUTS.rebound, with: {rebound: $INPUTS.passed}}
          - {id: b, depends_on: [a], when: "$a.output == 'go'", bash: 'true'}
          - {id: c, depends_on: [b], bash: echo $INPUTS.rarely}
    """
    server.define("needs", workflow)
    form = server.get("/workflows/needs").body.decode()
    assert dict(re.findall(r"<span>([a-z]+) <small>(.*?)</small>", form)) == {
        **dict.fromkeys(("always", "passed"), "required"),
        "rarely": "needed if the run reaches c",
        **dict.fromkeys(("rebound", "unread", "preset"), "optional"),
    }
    assert re.findall(r'name="inputs.(\w+)"[^>]* required', form) == ["always", "passed"]


def test_a_default_can_be_cleared(server, page):
    workflow = """
        inputs: {prefix: {default: wip}, kept: {default: "\\n<a>\\nb"}, times: {type: integer, default: 2}}
        nodes: [{id: show, bash: 'echo "[$INPUTS.prefix][$INPUTS.kept][$INPUTS.times]"'}]
    """
    start = open_form(server, page, "defaults", workflow)
    expect(page.get_by_label("prefix")).to_have_value("wip")
    page.get_by_label("prefix").clear()
    page.get_by_label("times").clear()
    start.click()
    expect(page.get_by_label("times")).to_be_focused()
    page.get_by_label("times").fill("2")
    with page.expect_request("**/run") as sent:
        start.click()
    assert sent.value.post_data_json == {"inputs": {"prefix": ""}}
    assert shown(server, page) == "[][\n<a>\nb][2]"


def test_the_list_says_which_workflows_are_broken_or_deprecated(server):
    server.define("dangling", "nodes: [{id: a, bash: x, depends_on: [nowhere]}]")
    server.define("old", "deprecated: {message: Use new.}\nnodes: [{id: a, bash: x}]")
    cards = dict(re.findall(r"<strong>(.*?)</strong>(.*?)</a>", server.get("/workflows").body.decode(), re.DOTALL))
    assert [name for name, card in cards.items() if "Broken:" in card] == ["dangling"]
    assert "nowhere" in cards["dangling"] and "Deprecated: Use new." in cards["old"]
    assert b"Deprecated: Use new." in server.get("/workflows/old").body


def test_refusals_name_no_command_line_flag(server):
    gate = "{id: pick, wait: {attention: Which?, form: multi_select, options: [{id: a}, {id: b}]}}"
    workflow = f"worktree: {{enabled: false}}\ninputs: {{n: {{required: true}}}}\nnodes: [{gate}]"
    asking = f"{RUNS}/{server.start('strict', workflow, until='paused', inputs={'n': '1'})}"
    done = f"{RUNS}/{server.start('quick', 'nodes: [{id: a, bash: echo}]', until='completed')}"
    refused = {
        "invalid_inputs": server.post("/api/workflows/strict/run"),
        "worktree_conflict": server.post("/api/workflows/strict/run", {"inputs": {"n": "1"}, "worktree": True}),
        "invalid_answer": server.post(f"{asking}/answer", {}),
        "stale_answer": server.post(f"{asking}/answer", {"occurrence": "gone"}),
        "not_resumable": server.post(f"{done}/resume"),
    }
    for code, reply in refused.items():
        assert reply.json["error"] == code and not re.search(r"\s\(?--[a-z]", reply.json["message"]), reply.json
    assert refused["invalid_inputs"].json["message"] == "strict: input `n` is required: give it a value"
    assert "--input n=VALUE" in server.project.wf("run", "strict", code=2).stderr
