"""Decisions in Chromium: each is the one that the person meant, made once, and made knowing what it does."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.server.served import RUNS, held_until
from tests.server.test_console import in_state, pick

TWO_GATES = "nodes: [{id: one, approval: {message: First}}, {id: two, approval: {message: Second}}]"


def opened(server, page, name, workflow, until="paused", **body):
    run = server.start(name, workflow, until, **body)
    page.goto(f"{server.url}/runs/{run}")
    return run


def asking(page, text):
    return page.locator(".question form", has_text=text)


def button(within, name):
    return within.get_by_role("button", name=name)


def middle(control):
    place = control.bounding_box()
    return place["x"] + place["width"] / 2, place["y"] + place["height"] / 2


def posts_of(page):
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request))
    return posts


def test_a_double_click_approves_one_gate_which_stays_in_place(server, page):
    run, posts = opened(server, page, "two", TWO_GATES), posts_of(page)
    first = page.locator(".question form").first
    expect(button(first, "Approve")).to_be_enabled()
    spot = middle(button(first, "Approve"))
    page.mouse.dblclick(*spot)
    expect(first.get_by_role("status")).to_contain_text("Approved by")
    page.mouse.click(*spot)
    expect(page.locator(".question form")).to_have_count(2)
    assert len(posts) == len(server.run(run)["pending"]) == 1
    button(page.locator(".question form").last, "Approve").click()
    expect(page.locator("#status")).to_have_text("completed")


def test_a_question_that_has_just_appeared_takes_no_click(server, page):
    nodes = f"[{{id: a, bash: '{held_until('ask')}'}}, {{id: ok, depends_on: [a], approval: {{message: Go}}}}]"
    page.clock.install()
    run, posts = opened(server, page, "sudden", f"nodes: {nodes}", "running"), posts_of(page)
    expect(page.locator("#status")).to_have_text("running")
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    server.project.write("ask")
    server.reaches(run, "paused")
    while not button(page, "Approve").count():
        page.clock.run_for(100)
    page.mouse.click(*middle(button(page, "Approve")))
    page.clock.resume()
    button(page, "Reject").click()
    expect(page.locator("#status")).to_have_text("cancelled")
    assert len(posts) == 1


def test_an_answer_from_elsewhere_is_announced_and_the_typed_text_is_kept(server, page):
    run = opened(server, page, "two", TWO_GATES)
    for message in ("First", "Second"):
        asking(page, message).get_by_label("Comment").fill(f"Not the {message}")
    server.project.wf("approve", run, "--node", "one", "fine by me", code=3)
    expect(asking(page, "First").get_by_role("status")).to_contain_text("via cli")

    def answer_first(route):
        server.post(f"{RUNS}/{run}/approve")
        route.continue_()

    page.route("**/answer", answer_first)
    button(asking(page, "Second"), "Reject").click()
    expect(page.locator("#status")).to_have_text("completed")
    expect(asking(page, "Second").get_by_role("alert")).to_contain_text("was not taken")
    expect(asking(page, "First").get_by_role("status")).to_contain_text("fine by me")
    for message in ("First", "Second"):
        expect(asking(page, message).get_by_role("status")).to_contain_text("Approved by")
        expect(asking(page, message).get_by_label("Comment")).to_have_value(f"Not the {message}")


def test_start_pressed_again_after_a_lost_reply_gives_one_run(server, page):
    server.define("once", "nodes: [{id: a, bash: echo x >> starts}]")

    def lose_the_reply(route):
        route.fetch()
        route.abort()

    page.goto(f"{server.url}/workflows/once")
    page.route("**/run", lose_the_reply, times=1)
    button(page, "Start the run").click()
    expect(page.get_by_role("alert")).to_contain_text("did not answer")
    button(page, "Start the run").click()
    expect(page.locator("#status")).to_have_text("completed")
    assert server.get(f"{RUNS}?workflow=once").json["total"] == 1
    page.go_back()
    button(page, "Start the run").click()
    expect(page.locator("#status")).to_have_text("completed")
    assert server.project.words("starts") == ["x", "x"]


def test_running_again_lists_all_that_will_run_and_why(server, page):
    workflow = """
        nodes:
          - {id: migrate, always_run: true, bash: echo migrate >> ran}
          - {id: kept, bash: echo}
          - {id: lint, bash: echo lint >> ran}
          - {id: deploy, depends_on: [migrate, kept, lint], bash: test -e mended}
          - {id: docs, bash: echo}
        """
    run, posts = opened(server, page, "again", workflow, "failed"), posts_of(page)
    again, dialog = button(pick(page, "docs"), "Run again from here"), page.get_by_role("dialog")
    again.click()
    listed = dialog.get_by_role("region", name="Will run")
    expect(listed).to_contain_text("deploy")
    reasons = dict(zip(listed.locator("dt").all_inner_texts(), listed.locator("dd").all_inner_texts(), strict=True))
    assert reasons == {"migrate": "it has always_run", "docs": "you picked it, or a node before it", "deploy": "failed"}
    page.keyboard.press("Escape")
    expect(dialog).to_have_count(0)
    expect(page.locator("form[aria-busy]")).to_have_count(0)
    assert posts == []
    server.project.write("mended")
    again.click()
    button(dialog, "Run these").click()
    server.reaches(run, "completed")
    assert sorted(server.project.words("ran")) == ["lint", "migrate", "migrate"]


@pytest.mark.parametrize("keeps", [True, False])
def test_the_diff_follows_an_edit_by_hand_and_approving_asks_what_to_do(server, page, keeps):
    workflow = """
        nodes:
          - {id: write, bash: echo theirs > work.txt}
          - {id: check, depends_on: [write], bash: cat work.txt}
          - {id: ok, depends_on: [check], approval: {message: Go, capture_response: true}}
        """
    server.define("edited", workflow)
    server.project.write(f"keeps-{keeps}")
    server.project.commit()
    run = opened(server, page, "edited", workflow, worktree=True)
    expect(page.locator(".evidence .added")).to_have_text("+theirs")
    Path(server.run(run)["working_path"], "work.txt").write_text("mine\n")
    expect(page.locator(".evidence .added")).to_have_text("+mine")
    page.get_by_label("Comment").fill("as edited")
    button(page, "Approve").click()
    expect(page.get_by_role("dialog")).to_contain_text("work.txt")
    if keeps:
        button(page, "Keep all results").click()
    else:
        page.get_by_label("Check the edited files again").select_option("check")
        button(page, "Run again from there").click()
        button(page, "Run these").click()
        expect(page.locator(".question form")).to_have_count(2)
        button(page.locator(".question form").last, "Approve").click()
    server.reaches(run, "completed")
    assert [server.output(run, node) for node in ("check", "ok")] == (
        ["theirs", "as edited"] if keeps else ["mine", ""]
    )


def test_the_diff_follows_a_long_command(server, page):
    script = f"echo one > long.txt; {held_until('$HOME/more')}; echo two >> long.txt; {held_until('$HOME/end')}"
    server.project.write("long")
    server.project.commit()
    run = opened(server, page, "long", f"nodes: [{{id: a, bash: '{script}'}}]", "running", worktree=True)
    page.get_by_role("link", name="Changes and artifacts").click()
    expect(page.locator("#files .added")).to_have_text(["+one"])
    (server.project.home / "more").touch()
    expect(page.locator("#files .added")).to_have_text(["+one", "+two"])
    (server.project.home / "end").touch()
    server.reaches(run, "completed")


@pytest.mark.parametrize("how", ["include", "workflow"])
def test_gates_in_a_fan_out_name_their_items_in_order(server, page, how):
    # The first item asks last.
    waits = f"test $INPUTS.region != eu || {{ {held_until(how)}; }}"
    nodes = f"[{{id: a, bash: '{waits}'}}, {{id: ok, depends_on: [a], approval: {{message: Go}}}}]"
    server.define("region", f"inputs: {{region: {{}}}}\nnodes: {nodes}")
    workflow = f"nodes: [{{id: each, {how}: region, fan_out: {{items: [eu, us, asia], as: region}}}}]"
    run = opened(server, page, "regions", workflow, "running")
    expect(page.locator(".question form")).to_have_count(2)
    server.project.write(how)
    names = ["each[0].ok eu", "each[1].ok us", "each[2].ok asia"]
    expect(page.locator(".question h2")).to_have_text([re.compile(re.escape(name)) for name in names])
    page.goto(f"{server.url}/runs/{run}?node=each/1/ok")
    expect(page.locator(".panel.selected")).to_be_visible()
    assert "__wf_fan_out__" not in page.locator("main").inner_text() + server.get("/").body.decode()


def test_a_rework_gate_shows_its_round_its_reasons_and_what_rejecting_does(server, page):
    server.project.model.load([{"text": "Reworked."}])
    gate = "{message: Good, on_reject: {prompt: Mend it, max_attempts: 2}}"
    opened(server, page, "rework", f"nodes: [{{id: ok, approval: {gate}}}]")
    confirmations = []
    page.on("dialog", lambda dialog: confirmations.append(dialog.message))
    first, last = asking(page, "Round 1 of 2"), asking(page, "Round 2 of 2")
    expect(first).to_contain_text("Sends the work back")
    first.get_by_label("Comment").fill("Too long")
    button(first, "Reject").click()
    expect(last.get_by_role("list", name="Earlier rounds")).to_contain_text(re.compile("Rejected by .*: Too long"))
    expect(last).to_contain_text("No rework is left. Cancels the run")
    button(last, "Reject").click()
    expect(page.locator("#status")).to_have_text("cancelled")
    assert confirmations == ["Reject? No rework is left. Cancels the run, for good."]


def stakes(form):
    names, texts = (form.locator(f".stakes {each}").all_inner_texts() for each in ("dt", "dd"))
    return dict(zip(names, texts, strict=True))


def test_each_of_a_gates_own_decisions_says_what_it_does(server, page):
    workflow = """
        nodes:
          - {id: free, approval: {message: Unread, decisions: [{id: approve}, {id: later}, {id: reject}]}}
          - id: ok
            approval: {message: Read, decisions: [{id: approve}, {id: risk}, {id: reject, label: Drop it}]}
          - {id: stop, depends_on: [ok], when: "$ok.output.decision == 'reject'", cancel: Dropped}
          - {id: ship, depends_on: [ok], when: "$ok.output.decision == 'approve'", bash: echo}
          - {id: tell, depends_on: [ship], bash: echo}
          - {id: try, depends_on: [ok], when: "$ok.output.decision == 'risk'", bash: echo}
          - {id: quit, depends_on: [try], when: "$try.output == 'bad'", cancel: Bad}
        """
    opened(server, page, "decisions", workflow)
    confirmations, unread, read = [], asking(page, "Unread"), asking(page, "Drop it")
    page.on("dialog", lambda dialog: confirmations.append(dialog.message))
    expect(page.locator(".stakes")).to_have_count(2)
    assert stakes(unread) == {
        "approve, later": "The run goes on.",
        "reject": "This node fails, and a resume asks again.",
    }
    assert stakes(read) == {
        "approve": "Leads to ship, tell. Skips try.",
        "risk": "Leads to try. Skips ship, tell. May cancel the run, for good.",
        "Drop it": "Cancels the run, for good.",
    }
    unread.get_by_label("reject").check()
    button(unread, "Send the answer").click()
    in_state(page, "free", "failed")
    read.get_by_label("Drop it").check()
    button(read, "Send the answer").click()
    expect(page.locator("#status")).to_have_text("cancelled")
    assert confirmations == ["Drop it? Cancels the run, for good."]


def test_an_interactive_loop_says_that_a_comment_iterates_again(server, page):
    server.project.model.load([{"text": "DONE"}, {"text": "DONE"}])
    loop = "{prompt: Write, until: DONE, max_iterations: 3, interactive: true, gate_message: Good}"
    opened(server, page, "refine", f"nodes: [{{id: draft, loop: {loop}}}]")
    first, second = asking(page, "Iteration 1 of 3"), asking(page, "Iteration 2 of 3")
    expect(first).to_contain_text("With a comment, runs another iteration on it. Without one, ends the loop.")
    first.get_by_label("Comment").fill("Shorter")
    button(first, "Approve").click()
    expect(second.get_by_role("list", name="Earlier rounds")).to_contain_text("Shorter")
    button(second, "Approve").click()
    expect(page.locator("#status")).to_have_text("completed")
