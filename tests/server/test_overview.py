"""The console's pages of triggers and queues, and of statistics."""

import html
import re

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
