"""Whose changes and artifacts the console shows."""

from playwright.sync_api import expect

from tests.server.test_console import pick


def test_an_ended_run_in_the_checkout_keeps_its_diff_and_each_node_shows_its_own(server, page):
    server.project.commit()
    workflow = """
        nodes:
          - {id: a, bash: echo first > a.txt}
          - {id: b, depends_on: [a], fan_out: {items: [x, y], max_parallel: 1}, bash: echo $INPUTS.item > $INPUTS.item}
        """
    run = server.start("edits", workflow, until="completed")
    server.project.write("a.txt", "mine")
    page.goto(f"{server.url}/runs/{run}?view=files")
    expect(page.locator("#files .added")).to_have_text(["+first", "+x", "+y"])
    page.get_by_role("link", name="Graph").click()
    for key, lines in {"a": ["+first"], "b": ["+x", "+y"], "b/1": ["+y"]}.items():
        expect(pick(page, key).locator(".added")).to_have_text(lines)


def test_a_parent_shows_its_childrens_diffs_and_artifacts_without_their_secrets(server):
    work = 'echo made-apart > apart.txt; echo reported $OWN_KEY > "$ARTIFACTS_DIR/report.txt"'
    server.define("part", f"env: {{OWN_KEY: dummy-secret-9012}}\nnodes: [{{id: work, bash: {work}}}]")
    server.project.commit()
    run = server.start("whole", "nodes: [{id: sub, workflow: part, isolation: worktree}]", until="completed")
    for path in ("files", "export"):
        shown = server.get(f"/runs/{run}/{path}").body.decode()
        assert "+made-apart" in shown and "reported [REDACTED]" in shown and "left no files" not in shown


def test_a_saved_page_has_each_nodes_diff_also_of_a_child_run_in_the_same_worktree(server, page, tmp_path):
    server.define("helper", "nodes: [{id: b, bash: echo second > b.txt}]")
    server.project.commit()
    workflow = "nodes: [{id: a, bash: echo first > one.txt}, {id: sub, depends_on: [a], workflow: helper}]"
    run, saved = server.start("saved", workflow, until="completed", worktree=True), tmp_path / "run.html"
    saved.write_bytes(server.get(f"/runs/{run}/export").body)
    for address in (f"{server.url}/runs/{run}", saved.as_uri()):
        page.goto(address)
        for key, lines in {"a": ["+first"], "sub/b": ["+second"]}.items():
            expect(pick(page, key).locator(".added")).to_have_text(lines)


def test_an_edit_by_hand_in_the_users_checkout_shows_beside_the_gate(server, page):
    workflow = "nodes: [{id: a, bash: echo theirs > work.txt}, {id: ok, depends_on: [a], approval: {message: Go}}]"
    server.project.commit()
    run = server.start("shared", workflow, until="paused")
    page.goto(f"{server.url}/runs/{run}")
    expect(page.locator(".evidence .added")).to_have_text(["+theirs"])
    server.project.write("notes.txt", "not the run's work\n")
    server.project.write("work.txt", "mine\n")
    expect(page.get_by_role("region", name="Edited by hand").locator(".added")).to_have_text(["+mine"])
    assert b"work.txt</code>" not in server.get(f"/runs/{run}/export").body
