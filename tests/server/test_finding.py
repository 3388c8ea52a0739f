"""Finding a run in the console's list."""

import os
import re
import signal
from datetime import date, timedelta

from playwright.sync_api import expect

from tests.server.served import held_until
from tests.support.project import eventually

DONE = "nodes: [{id: a, bash: 'true'}]"


def listed(server, query):
    reply = server.get(f"/?{query}")
    assert reply.status == 200, reply.body
    return re.findall(r'<tr id="run-([^"]+)"', reply.body.decode())


def test_runs_are_found_by_words_workflow_and_date(server, page):
    cafe = server.start("brew", DONE, until="completed", message="Fix the Café & bar")
    other = server.start("pour", DONE, until="completed", inputs={"where": "café"})
    day = date.today()
    before, after = day - timedelta(2), day + timedelta(2)
    assert listed(server, "search=CAF%C3%89&workflow=&since=&until=") == [other, cafe]
    assert listed(server, f"workflow=brew&since={before}&until={day}") == [cafe]
    assert listed(server, f"since={after}") == listed(server, f"until={before}") == []
    assert listed(server, "workflow=brew&until=9999-01-01") == [cafe]
    assert server.get("/?until=soon").status == 400

    page.reload()
    page.get_by_label("Search").fill("café & b")
    page.get_by_label("Workflow").select_option("brew")
    with page.expect_response(lambda reply: "wf-refresh" in reply.request.headers):
        pass
    page.get_by_role("button", name="Find").click()
    expect(page.locator(".runs code")).to_have_text([cafe[:8]])
    page.get_by_role("link", name="Cancelled").click()
    expect(page.locator(".empty")).to_have_text("No cancelled run matches.")
    expect(page.get_by_label("Search")).to_have_value("café & b")
    expect(page.get_by_label("Workflow")).to_have_value("brew")


def test_failed_lists_abandoned_runs_and_failed_outcomes(server):
    verdict = """
        returns: a
        outcome_field: ok
        nodes:
          - id: a
            bash: echo '{"ok":false}'
            output_format: {type: object, required: [ok], properties: {ok: {type: boolean}}}
    """
    said_no = server.start("verdict", verdict, until="completed", message="trouble")
    server.start("fine", DONE, until="completed", message="trouble")
    broke = server.start("breaks", "nodes: [{id: a, bash: 'false'}]", until="failed", message="trouble")
    lost = server.start("lost", f"nodes: [{{id: a, bash: '{held_until('never')}'}}]", "running", message="trouble")
    assert listed(server, "status=running") == [lost]
    os.kill(server.project.json("status", lost)["runs"][0]["owner"]["pid"], signal.SIGKILL)
    eventually(lambda: server.run(lost)["liveness"] == "abandoned")
    assert listed(server, "status=failed") == listed(server, "status=failed&search=trouble") == [lost, broke, said_no]
    assert listed(server, "status=running") == []


def test_waiting_runs_show_their_message_and_leave_room_for_the_list(server, page):
    gate = (
        'nodes: [{id: ok, approval: {message: "## Plan\\n\\n- **Is** `it`\\n  [good](http://x)? '
        + "Well? " * 80
        + '"}}]'
    )
    for number in range(5):
        server.start("asks", gate, until="paused", message=f"Ticket {number} " + "and so on " * 40)
    page.reload()
    cards = page.get_by_role("region", name="Waiting for you").get_by_role("listitem")
    expect(cards).to_contain_text(["Ticket 0", "Ticket 1", "Ticket 2"])
    expect(cards).to_have_count(3)
    expect(cards.first).to_contain_text("Plan Is it good? Well?")
    for width, height in ((1280, 720), (390, 844)):
        page.set_viewport_size({"width": width, "height": height})
        expect(page.locator(".runs tbody tr").first).to_be_in_viewport()
    page.get_by_text("2 more waiting").click()
    expect(cards).to_have_count(5)
