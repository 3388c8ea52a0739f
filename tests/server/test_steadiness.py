"""A page holds still under its reader, goes back, and gets over a failed fetch."""

from playwright.sync_api import expect

from tests.server.served import held_until
from tests.server.test_console import box, in_state, pick


def test_what_is_open_stays_open_as_the_run_goes_on(server, page):
    step = f"{held_until('second')}; echo x >> rounds"
    loop = f"{{max_iterations: 2, until_bash: test $(wc -l < rounds) = 2, nodes: [{{id: a, bash: '{step}'}}]}}"
    page.goto(f"{server.url}/runs/{server.start('rounds', f'nodes: [{{id: g, loop_group: {loop}}}]')}")
    in_state(page, "g/1/a", "running")
    server.project.write("second")
    expect(page.locator("#status")).to_have_text("completed")
    expect(box(page, "g/1/a")).to_be_visible()


def test_back_returns_to_the_previous_tab_or_node_here_and_in_the_saved_page(server, page, tmp_path):
    run = server.start("two", "nodes: [{id: a, bash: echo}, {id: b, bash: echo}]", until="completed")
    saved = tmp_path / "run.html"
    saved.write_bytes(server.get(f"/runs/{run}/export").body)
    for address in (f"{server.url}/runs/{run}", saved.as_uri()):
        page.goto(address)
        expect(pick(page, "a")).to_be_visible()
        expect(pick(page, "b")).to_be_visible()
        page.get_by_role("link", name="Timeline").click()
        expect(page.locator("#timeline")).to_be_visible()
        for shown in ("#graph", '.panel[data-key="a"]', "#summary"):
            page.go_back()
            expect(page.locator(shown)).to_be_visible()


def test_a_failed_fetch_is_tried_again_even_on_a_run_that_has_ended(server, page):
    run = server.start("note", "nodes: [{id: a, bash: echo kept > $ARTIFACTS_DIR/note}]", until="completed")
    page.goto(f"{server.url}/runs/{run}")
    page.route(lambda url: "view=files" in url, lambda route: route.abort(), times=1)
    page.route("**/files", lambda route: route.abort(), times=1)
    page.get_by_role("link", name="Changes and artifacts").click()
    expect(page.locator("#files")).to_contain_text("kept")
