"""The console's pages of triggers and queues, and of statistics."""

import html
import re

from playwright.sync_api import expect

from tests.server.served import Served, held_until
from tests.support.project import eventually


def words(server, path):
    """The page as it reads."""
    reply = server.get(path, {"wf-refresh": ""})
    assert reply.status == 200, reply.body
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", reply.body.decode())).split())


def test_triggers_show_their_next_time_last_run_and_last_error(project):
    nodes = "\nnodes: [{id: a, bash: 'true'}]"
    project.write(".wf/workflows/yearly.yaml", 'on: {schedule: [{cron: "0 2 1 7 *"}]}' + nodes)
    project.write(".wf/workflows/sour.yaml", "on: {poll: {every: 1h, bash: echo '<b>down' >&2; false, key: n}}" + nodes)
    project.write(".wf/workflows/sweet.yaml", "on: {poll: {every: 1h, bash: cat items.json, key: n}}" + nodes)
    project.write("items.json", '[{"n": 1}]')
    project.commit()
    with Served(project) as server:
        assert "None of these will fire" in words(server, "/triggers")
    with Served(project, "--triggers") as server:
        text = eventually(lambda: "completed" in (now := words(server, "/triggers")) and "Last error" in now and now)
    assert re.search(r"yearly Schedule 0 2 1 7 \* UTC Next \d{4}-07-01 02:00:00 UTC Last run None", text)
    assert re.search(r"sour .* Last error.*<b>down.* sweet .* completed", text) and "will fire" not in text


def test_queued_runs_are_shown_in_their_order(server):
    workflow = f"resource: staging\nnodes: [{{id: a, bash: 'touch began; {held_until('free')}'}}]"
    runs = [server.start("deploy", workflow)]
    eventually(lambda: server.project.has("began"))
    for _ in range(2):
        runs.append(server.start("deploy", workflow))
        eventually(lambda: runs[-1][:8] in words(server, "/triggers"))
    assert f"For the resource staging 2 runs deploy {runs[1][:8]} deploy {runs[2][:8]}" in words(server, "/triggers")
    assert words(server, "/").count("queued for the resource staging") == 2
    server.project.write("free")
    server.reaches(runs[-1], "completed")
    assert "No run is waiting" in words(server, "/triggers")


def test_statistics_are_drawn_and_can_be_read_without_the_drawing(server, page):
    server.project.write(".wf/config.yaml", "prices: {big: {input: 3000, output: 0}, wee: {input: 1000, output: 0}}")
    server.project.model.load([{"text": "Done."}] * 2)
    agents = "nodes: [{id: a, model: big, prompt: Go}, {id: b, model: wee, prompt: Go}]"
    server.start("charted", "nodes: [{id: a, bash: 'false'}]", until="failed")
    server.start("charted", agents, until="completed")
    page.get_by_role("link", name="Statistics").click()
    page.get_by_label("Workflow").select_option("charted")
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#totals")).to_contain_text("2 runs: 1 completed, 1 failed. Spend: ~$4.00.")
    expect(page.get_by_role("img", name="The most was ~$4.00").locator("rect")).to_have_attribute("height", "100.0%")
    models = page.get_by_role("table", name="Spend by model")
    expect(models.locator("tbody tr")).to_have_text(["big 1 ~$3.00", "wee 1 ~$1.00"])
    big, wee = (bar.bounding_box()["width"] for bar in models.locator("rect").all())
    assert round(big / wee, 1) == 3
    versions = page.get_by_role("table", name="Versions of charted").locator("tbody tr")
    expect(versions).to_contain_text(["100% (21%-100%)", "0% (0%-79%)"])
    page.set_viewport_size({"width": 360, "height": 740})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert "No run of unknown began" in words(server, "/stats?workflow=unknown&since=")
    assert server.get("/stats?since=soon").status == 400
