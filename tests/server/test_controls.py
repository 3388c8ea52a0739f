"""A run's controls in Chromium, worked by keyboard."""

from playwright.sync_api import expect

from tests.server.served import held_until
from tests.server.test_console import in_state
from tests.support.project import eventually


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def test_a_pause_lets_work_finish_and_a_pause_now_ends_it(server, page):
    project = server.project
    workflow = f"""
        nodes:
          - {{id: a, bash: 'echo a >> begun; {held_until("a-may-end")}'}}
          - {{id: b, depends_on: [a], bash: 'echo b >> begun; {held_until("b-may-end")}'}}
        """
    page.goto(f"{server.url}/runs/{server.start('held', workflow)}")
    eventually(lambda: project.has("begun"))
    button(page, "Pause").press("Enter")
    expect(page.locator("#hold")).to_contain_text("Pausing")
    expect(button(page, "Pause now")).to_be_focused()
    project.write("a-may-end")
    expect(page.locator("#hold")).to_contain_text("Paused on request")
    in_state(page, "a", "completed")
    assert project.words("begun") == ["a"]

    button(page, "Resume").press("Enter")
    eventually(lambda: project.words("begun") == ["a", "b"])
    for name in ("Pause", "Pause now"):
        expect(page.locator("[aria-busy]")).to_have_count(0)
        button(page, name).press("Enter")
    expect(page.locator("#hold")).to_contain_text("Paused on request")
    project.write("b-may-end")
    button(page, "Resume").press("Enter")
    expect(page.locator("#status")).to_have_text("completed")
    expect(page.locator("#hold, #pause")).to_have_count(0)
    assert project.words("begun") == ["a", "b", "b"]
