"""A run's controls in Chromium, worked by keyboard."""

import re
from pathlib import Path

from playwright.sync_api import expect

from tests.server.served import RUNS, held_until
from tests.server.test_console import MARKUP, in_state, pick
from tests.support.project import eventually
from tests.support.working_agent import said, worker

STORY = """
    provider: anthropic
    inputs: {word: {default: one}}
    nodes:
      - {id: plan, prompt: Plan}
      - {id: build, depends_on: [plan], prompt: Build $INPUTS.word}
      - {id: write, depends_on: [build], bash: echo $INPUTS.word >> story.txt}
    """


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def test_a_pause_lets_work_finish_and_a_pause_now_ends_it(server, page):
    def press(name):
        expect(page.locator("[aria-busy]")).to_have_count(0)
        button(page, name).press("Enter")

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

    press("Resume")
    eventually(lambda: project.words("begun") == ["a", "b"])
    press("Pause")
    press("Pause now")
    expect(page.locator("#hold")).to_contain_text("Paused on request")
    project.write("b-may-end")
    press("Resume")
    expect(page.locator("#status")).to_have_text("completed")
    expect(page.locator("#hold, #pause")).to_have_count(0)
    assert project.words("begun") == ["a", "b", "b"]


def test_a_message_reaches_the_picked_agent_and_a_draft_outlasts_it(server, page):
    project = server.project
    project.model.load([worker([f"echo in >> working; {held_until('agents-may-end')}"])])
    workflow = "provider: anthropic\nnodes: [{id: one, prompt: First job}, {id: two, prompt: Second job}]"
    page.goto(f"{server.url}/runs/{server.start('pair', workflow)}")
    eventually(lambda: len(project.words("working")) == 2, 60)
    panel = pick(page, "two")
    field = panel.get_by_label("Message to the agent")
    field.fill(f"Stay in Python {MARKUP}")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(panel.locator(".sent")).to_contain_text(f"Stay in Python {MARKUP} Waits for")
    expect(field).to_have_value("")

    field.fill("One more thing")
    page.keyboard.press("Escape")
    project.write("agents-may-end")
    expect(page.locator("#status")).to_have_text("completed")
    expect(panel.locator(".sent")).to_contain_text("Given to the agent")
    expect(panel.get_by_text("this was not sent")).to_be_visible()
    expect(field).to_have_value("One more thing")
    (told,) = (text for text in map(said, project.model.requests) if "Stay in Python" in text)
    assert "Second job" in told
    expect(pick(page, "one")).to_be_visible()
    expect(page.get_by_label("Message to the agent")).to_be_hidden()


def cells(page, name):
    return page.get_by_role("row").filter(has=page.get_by_role("rowheader", name=name)).get_by_role("cell")


def test_two_runs_stand_side_by_side_and_a_fork_counts_only_its_own_spend(server, page):
    server.project.commit()
    server.project.model.load([worker([])])
    first = server.start("story", STORY, "completed", worktree=True)
    page.goto(f"{server.url}/runs/{first}/compare")
    expect(page.get_by_text("has no other run")).to_be_visible()
    fork = server.post(f"{RUNS}/{first}/fork", {"from": "build", "inputs": {"word": "two"}}).json["run"]["id"]
    page.goto(f"{server.url}/runs/{fork}")
    page.get_by_role("link", name="Compare").press("Enter")
    expect(cells(page, "Status")).to_have_text(["completed", "completed"])
    expect(cells(page, "Input word differs")).to_have_text(["one", "two"])
    expect(cells(page, "Spend")).to_contain_text(["200 out", "100 out"])
    expect(cells(page, "plan")).to_have_text([re.compile("completed.* 100 out"), "kept"])
    expect(cells(page, "build")).to_contain_text(["100 out", "100 out"])
    expect(page.locator(".sides > section")).to_contain_text(["one", "two"])

    other = server.start("story", STORY, "completed", worktree=True, inputs={"word": MARKUP})
    page.reload()
    page.get_by_label("The run to compare with").select_option(other)
    button(page, "Compare").press("Enter")
    expect(cells(page, "Input word")).to_have_text([MARKUP, "two"])
    assert server.get(f"/runs/{fork}/compare?with=nothing").status in (400, 404)


def test_what_a_fork_has_yet_to_run_again_is_not_shown_as_kept(server, page):
    server.project.commit()
    flow = "nodes: [{id: ask, approval: {message: Go}}, {id: after, depends_on: [ask], bash: echo}]"
    first = server.start("asks", flow, "paused", worktree=True)
    server.post(f"{RUNS}/{first}/approve", {})
    server.reaches(first, "completed")
    fork = server.post(f"{RUNS}/{first}/fork", {"from": "ask"}).json["run"]["id"]
    server.reaches(fork, "paused")
    page.goto(f"{server.url}/runs/{fork}/compare")
    expect(cells(page, "after")).to_have_text(["completed", "pending"])


def test_a_fork_takes_another_input_and_model_and_the_edited_workflow(server, page):
    project = server.project
    project.commit()
    project.model.load([worker([])])
    first = server.start("forked", STORY, "completed", worktree=True)
    server.define("forked", STORY.replace("Build", "Construct"))
    page.goto(f"{server.url}/runs/{first}")
    pick(page, "build").get_by_role("link", name="Fork from here").press("Enter")
    expect(page.get_by_label("From the node")).to_have_value("build")
    page.get_by_label("Edited: .wf/workflows/forked.yaml").press("Space")
    page.get_by_label("word").fill("two")
    page.get_by_label("Model").fill("claude-other")
    page.get_by_label("Provider").fill("nobody")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("nobody")
    page.get_by_label("Provider").clear()
    page.route(f"{server.url}/runs/*", lambda route: route.fulfill(status=204), times=1)  # As if it never came.
    with page.expect_response(f"{server.url}/runs/*") as opening:
        page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    expect(page).to_have_url(opening.value.url)
    expect(page.locator("#about")).to_contain_text(f"Fork of{first[:8]}")
    expect(page.locator("#status")).to_have_text("completed")
    asked = project.model.requests[-1]
    assert asked["body"]["model"] == "claude-other" and "Construct two" in said(asked)
    assert server.get(f"{RUNS}?workflow=forked").json["total"] == 2
    assert server.run("last")["metadata"]["total_tokens_out"] == 100


def confirm(page):
    expect(button(page, "Run these")).to_be_enabled()
    button(page, "Run these").press("Enter")


def will_run(page):
    return page.get_by_role("region", name="Will run").locator("dt")


def test_an_edit_to_the_workflow_is_announced_and_taken_even_past_edits_by_hand(server, page):
    workflow = "nodes: [{id: a, bash: echo old > a.txt}, {id: b, depends_on: [a], bash: exit 1}]"
    server.project.commit()
    run = server.run(server.start("mended", workflow, "failed", worktree=True))
    page.goto(f"{server.url}/runs/{run['id']}")
    expect(button(page, "Resume with changes")).to_be_visible()
    expect(page.locator(".edited")).to_have_count(0)
    server.define("mended", workflow.replace("old", "new").replace("exit 1", "cat a.txt"))
    expect(page.locator(".edited")).to_contain_text("edited: .wf/workflows/mended.yaml")
    Path(run["working_path"], "a.txt").write_text("mine")
    button(page, "Resume with the edited workflow").press("Enter")
    expect(will_run(page)).to_have_text(["a", "b"])
    page.get_by_label("as they are now").press("Space")
    expect(will_run(page)).to_have_text(["b"])
    expect(page.get_by_label("put the files back")).to_have_count(0)
    page.keyboard.press("Space")
    confirm(page)
    button(page, "Run again from there").press("Enter")
    expect(page.get_by_label("as they are now")).to_be_checked()
    confirm(page)
    expect(page.locator("#status")).to_have_text("completed")
    expect(page.locator(".edited")).to_have_count(0)
    assert server.output(run["id"], "b") == "new"

    server.define("mended", "nodes: [{id: a, bsah: echo}]")
    button(page, "Resume with the edited workflow").press("Enter")
    expect(page.locator("#refusal")).to_contain_text("bsah")
    expect(page.get_by_label("as they are now")).to_be_disabled()
    expect(button(page, "Run these")).to_be_disabled()


def test_running_again_with_a_rewind_and_another_model(server, page):
    project = server.project
    project.commit()
    project.model.load([worker([])])
    run = server.run(server.start("rewound", STORY, "completed", worktree=True))
    page.goto(f"{server.url}/runs/{run['id']}")
    button(pick(page, "build"), "Run again from here").press("Enter")
    page.get_by_label("put the files back").press("Space")
    page.get_by_label("Provider").fill("nobody")
    page.keyboard.press("Enter")
    expect(page.locator("#refusal")).to_contain_text("no provider `nobody`")
    expect(button(page, "Run these")).to_be_disabled()
    page.get_by_label("Provider").clear()
    page.get_by_label("Model").fill("claude-other")
    expect(will_run(page)).to_have_text(["build", "write"])
    expect(page.get_by_role("dialog")).to_contain_text("the rewind undoes its changes")
    expect(page.get_by_label("Model")).to_be_focused()
    confirm(page)
    attempts = pick(page, "write").locator(".attempt > summary")
    expect(attempts).to_have_text(["Attempt 2 completed", "Attempt 1 completed"])
    assert project.model.requests[-1]["body"]["model"] == "claude-other"
    assert Path(run["working_path"], "story.txt").read_text() == "one\n"
