"""How the console leads to what failed."""

from playwright.sync_api import expect

from tests.server.served import RUNS, held_until
from tests.server.test_console import box, in_state


def test_the_way_to_a_failure_is_open_and_a_fan_out_with_failed_items_is_not_green(server, page):
    server.define("check", "inputs: {x: {}}\nnodes: [{id: one, bash: echo}, {id: two, bash: test $INPUTS.x != p}]")
    workflow = """
        nodes:
          - id: some
            fan_out: {items: '[{"about": "x", "name": "api"}, {"about": "x", "name": "web"}]', join: all_done}
            bash: echo $INPUTS.item | grep -v web
          - {id: each, depends_on: [some], include: check, fan_out: {items: [p, q], as: x, join: all_success}}
        """
    page.goto(f"{server.url}/runs/{server.start('broken', workflow, until='failed')}")
    in_state(page, "some", "partial")
    expect(box(page, "some").locator("strong")).to_have_text(["some", "[0] api", "[1] web"])
    expect(box(page, "some")).to_contain_text("1 failed")
    in_state(page, "each/0/two", "failed")
    page.get_by_role("link", name="Go to the failure in two").click()
    expect(page.locator('.panel[data-key="each/0/two"]')).to_contain_text("exited with code 1")


def test_neither_a_stored_error_nor_a_refusal_advises_a_flag(server):
    server.project.model.load([{"text": "Done."}])
    nodes = "[{id: a, prompt: Go}, {id: b, depends_on: [a], prompt: Go}, {id: c, bash: echo try --force >&2; exit 1}]"
    run = server.start("dear", f"budget: {{max_work_units: 2}}\nnodes: {nodes}", until="failed")
    page = server.get(f"/runs/{run}/export").body.decode()
    assert "then resume with that edit." in page and "--reload" not in page
    assert "try --force" in page
    assert "(`wf resume RUN --reload`)" in server.run(run)["metadata"]["error"] + str(server.run(run)["nodes"])
    live = server.start("busy", f"nodes: [{{id: a, bash: '{held_until('over')}'}}]", until="running")
    refusal = server.post(f"{RUNS}/{live}/resume").json["message"]
    server.project.write("over")
    assert "Another process" in refusal and "--" not in refusal
