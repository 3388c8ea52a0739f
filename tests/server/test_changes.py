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
