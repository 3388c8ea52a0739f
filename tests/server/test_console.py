"""The console in Chromium, used as a person would."""

import json
import re

from playwright.sync_api import expect

from tests.server.served import Served, held_until
from tests.support.project import eventually

MARKUP = "<img src=x onerror=alert(1)></pre><script>alert(1)</script>"


def box(page, key):
    return page.locator(f'.view:not([hidden]) .node[data-key="{key}"]')


def pick(page, key):
    page.locator(f'.view:not([hidden]) [data-node="{key}"]').first.click()
    return page.locator(f'.panel[data-key="{key}"]')


def unfold(page, key):
    page.locator(f'.view:not([hidden]) [data-toggle="{key}"]').click()


def in_state(page, key, state):
    expect(box(page, key)).to_contain_class(state)


def test_start_a_run_watch_it_approve_its_gate_and_see_it_finish(server, page):
    project = server.project
    server.define(
        "ship",
        f"""
        worktree: {{enabled: true}}
        inputs:
          count: {{type: integer, required: true, description: How many}}
          speed: {{enum: [slow, fast], default: slow}}
          loud: {{type: boolean, default: false}}
        nodes:
          - {{id: write, prompt: Write}}
          - {{id: check, depends_on: [write], bash: 'echo checking; {held_until("$ARTIFACTS_DIR/go")}'}}
          - {{id: ok, depends_on: [check], approval: {{message: Ship it?, capture_response: true}}}}
          - {{id: ship, depends_on: [ok], bash: echo $ok.output $INPUTS.count $INPUTS.speed $INPUTS.loud}}
        """,
    )
    project.commit()
    command = f"echo hello > greeting.txt; {held_until('$HOME/spoken')}"
    project.model.load([{"text": "Writing it now.", "tool": "Bash", "input": {"command": command}}, {"text": "Done."}])
    page.get_by_role("link", name="Workflows").click()
    page.get_by_role("link", name="ship").click()
    page.get_by_label("How many").fill("3")
    page.get_by_label("speed").select_option(label="fast")
    page.get_by_role("button", name="Start the run").click()

    in_state(page, "write", "running")
    in_state(page, "ship", "pending")
    page.evaluate("window.wasNeverReloaded = true")
    agent = pick(page, "write")
    expect(agent.get_by_role("log")).to_contain_text("Writing it now.")
    expect(agent.locator(".tool")).to_contain_class("running")
    (project.home / "spoken").touch()
    expect(agent.locator(".tool")).to_contain_class("completed")
    expect(agent).to_contain_text("2,000 in, 200 out")
    expect(agent.locator("dt:text-is('Cost') + dd")).to_have_text("Unavailable: this provider does not report it")
    expect(pick(page, "check")).to_contain_text("checking")
    (artifacts,) = project.home.glob(f".wf/projects/*/artifacts/{server.run('last')['id']}")
    (artifacts / "go").write_text("all clear")

    question = page.get_by_role("region", name="Waiting for you")
    expect(question.locator(".added")).to_have_text("+hello")
    expect(question).to_contain_text("all clear")
    question.get_by_label("Comment").fill("looks")
    with page.expect_response(lambda reply: "wf-refresh" in reply.request.headers):
        pass
    page.keyboard.type(" good")
    question.get_by_role("button", name="Approve").click()
    expect(page.locator("#status")).to_have_text("completed")
    expect(pick(page, "ship").locator("pre")).to_have_text("looks good 3 fast false")
    expect(question).to_have_count(0)
    assert page.evaluate("window.wasNeverReloaded")


def test_numbers_reach_the_run_as_they_were_meant(server, page):
    server.define(
        "sums",
        """
        inputs:
          half: {type: number}
          minus: {type: number}
          padded: {type: integer}
          zero: {type: integer}
          long: {type: integer}
          picked: {enum: [1, 12345678901234567891]}
        nodes:
          - id: show
            bash: echo $INPUTS.half $INPUTS.minus $INPUTS.padded $INPUTS.zero $INPUTS.long $INPUTS.picked
        """,
    )
    page.get_by_role("link", name="Workflows").click()
    page.get_by_role("link", name="sums").click()
    typed = {"half": ".5", "minus": "-.25", "padded": "007", "zero": "0", "long": "12345678901234567890"}
    for name, text in typed.items():
        page.get_by_label(name).fill(text)
    page.get_by_label("picked").select_option(label="12345678901234567891")
    page.get_by_role("button", name="Start the run").click()
    expect(page.locator("#status")).to_have_text("completed")
    assert server.output("last", "show") == "0.5 -0.25 7 0 12345678901234567890 12345678901234567891"


def test_questions_come_first_and_a_child_runs_are_answered_in_place(server, page):
    server.project.commit()
    server.define(
        "asker", "nodes: [{id: q, wait: {attention: Where to?, form: select, options: [{id: eu, label: Europe}]}}]"
    )
    workflow = "nodes: [{id: edit, bash: echo new > in-place.txt}, {id: sub, depends_on: [edit], workflow: asker}]"
    run = server.start("parent", workflow, until="paused")
    server.start("later", "nodes: [{id: a, bash: exit 1}]", until="failed")
    expect(page.locator("tbody tr").first).to_contain_text(re.compile("later.*failed.*none reported", re.DOTALL))
    expect(page.locator("main > section").first).to_contain_text("Where to?")
    page.get_by_role("link", name="Answer parent").click()
    in_state(page, "sub/q", "waiting")
    expect(page.locator(".evidence")).to_contain_text("in-place.txt")
    assert b"in-place.txt" not in server.get(f"/runs/{run}/export").body
    assert "?? in-place.txt" in server.project.git("status", "--short")
    page.get_by_label("Europe").check()
    page.get_by_role("button", name="Send the answer").click()
    in_state(page, "sub/q", "completed")
    server.reaches(run, "completed")
    assert json.loads(server.output(run, "sub"))["decision"] == "eu"


def test_containers_open_up_and_the_timeline_marks_the_critical_path(server, page):
    server.define("leaf", "nodes: [{id: echo, bash: echo leaf $ARGUMENTS}]")
    server.define("block", "inputs: {x: {}}\nnodes: [{id: one, bash: echo block $INPUTS.x}, {id: two, bash: echo}]")
    workflow = """
        nodes:
          - id: again
            loop_group:
              max_iterations: 3
              until_bash: test $(wc -l < turns) = 2
              nodes: [{id: count, bash: echo x >> turns; echo turn $(wc -l < turns)}]
          - {id: aside, bash: echo}
          - id: many
            depends_on: [again, aside]
            fan_out: {items: 'ITEMS', join: all_done}
            bash: test $INPUTS.item != 7
          - {id: blocks, depends_on: [many], include: block, fan_out: {items: [p, q], as: x}}
          - {id: runs, depends_on: [blocks], workflow: leaf, fan_out: {items: [m, n]}}
          - {id: stray, bash: echo}
        """
    run = server.start("nested", workflow.replace("ITEMS", str(list(range(40)))), until="completed")
    page.goto(f"{server.url}/runs/{run}")
    unfold(page, "again/1")
    expect(pick(page, "again/1/count")).to_contain_text("turn 1")
    expect(pick(page, "again/2/count")).to_contain_text("turn 2")
    expect(box(page, "many").locator(".tally")).to_have_text(re.compile(r"1 failed\s*39 completed"))
    expect(pick(page, "many/7")).to_contain_text("exited with code 1")
    unfold(page, "blocks/1")
    expect(pick(page, "blocks/1/one")).to_contain_text("block q")
    unfold(page, "runs/1")
    expect(pick(page, "runs/1/echo")).to_contain_text("leaf n")
    expect(page.locator("#graph > .graph > .edges path")).to_have_count(4)
    page.get_by_role("link", name="Timeline").click()
    critical = page.locator(".tracks > .critical > .track .name")
    expect(critical).to_have_text([re.compile("again|aside"), "many", "blocks", "runs"])


def test_a_failed_run_resumes_and_runs_again_from_a_node_by_keyboard(server, page):
    workflow = "nodes: [{id: a, bash: echo x >> firsts}, {id: b, depends_on: [a], bash: echo no >&2; test -e mended}]"
    page.goto(f"{server.url}/runs/{server.start('mend', workflow, until='failed')}")
    server.project.write("mended")
    page.get_by_role("button", name="Resume", exact=True).press("Enter")
    in_state(page, "b", "completed")
    page.locator('[data-node="a"]').press("ArrowDown")
    page.keyboard.press("Enter")
    panel = page.locator(".panel.selected")
    expect(panel).to_be_focused()
    expect(panel.locator(".attempt > summary")).to_have_text(["Attempt 2 completed", "Attempt 1 failed"])
    page.keyboard.press("Escape")
    expect(page.locator('[data-node="b"]')).to_be_focused()
    assert server.project.words("firsts") == ["x"]
    pick(page, "a").get_by_role("button", name="Run again from here").press("Enter")
    page.get_by_role("button", name="Run these").press("Enter")
    eventually(lambda: server.project.words("firsts") == ["x", "x"])


def test_a_run_whose_owner_died_does_not_look_alive(server, page):
    server.project.write("dies.yaml", f"nodes: [{{id: a, bash: 'touch begun; {held_until('never')}'}}]")
    owner = server.project.start("run", "dies.yaml")
    eventually(lambda: server.project.has("begun"))
    page.goto(f"{server.url}/runs/last")
    in_state(page, "a", "running")
    owner.kill()
    owner.wait()
    expect(page.locator("#status")).to_have_text("abandoned")
    expect(pick(page, "a")).to_contain_text("its end was not recorded")
    page.get_by_role("button", name="Cancel run").click()
    expect(page.locator("#status")).to_have_text("cancelled")


def test_markup_stays_text_and_secrets_stay_hidden_here_and_in_the_saved_page(server, page, tmp_path):
    server.project.commit()
    said = f"{MARKUP} dummy-secret-1234"
    server.project.model.load([{"text": said, "tool": "Bash", "input": {"command": f"echo '{said}'"}}, {"text": said}])
    workflow = """
        worktree: {enabled: true}
        env: {OWN_KEY: dummy-secret-5678}
        nodes:
          - {id: say, prompt: Say}
          - {id: each, depends_on: [say], fan_out: {items: ["<img src=x>"]}, bash: echo $OWN_KEY}
          - {id: save, depends_on: [each], bash: 'echo $say.output | tee "<img src=y>" > "$ARTIFACTS_DIR/<img src=z>"'}
          - {id: ok, depends_on: [save, each], approval: {message: $say.output}}
        """
    run = server.start("markup", workflow, until="paused", message=MARKUP)
    saved = tmp_path / "run.html"
    saved.write_text(server.project.wf("get", run, "--html").stdout, encoding="utf-8")
    requests = []
    for address in (f"{server.url}/runs/{run}", saved.as_uri()):
        page.goto(address)
        expect(page.locator(".question .message")).to_have_text(f"{MARKUP} [REDACTED]")
        expect(pick(page, "each/0").locator("pre")).to_have_text("[REDACTED]")
        expect(pick(page, "say").get_by_role("log")).to_contain_text(MARKUP)
        page.get_by_role("link", name="Changes and artifacts").click()
        expect(page.locator("#files summary code")).to_have_text(["<img src=y>", "<img src=z>"])
        assert page.locator("img, main script").count() == 0 and "dummy-secret" not in page.content()
    page.on("request", lambda request: requests.append(request.url))
    page.reload()
    unfold(page, "each")
    expect(box(page, "each/0")).to_be_hidden()
    assert requests == [saved.as_uri()] and page.locator("form button").count() == 0


def test_every_page_fits_a_phone_in_both_themes(server, page):
    workflow = f"nodes: [{{id: {'a' * 90}, bash: echo {'b' * 300}}}, {{id: ok, approval: {{message: {'c' * 300}}}}}]"
    run = server.start("long", workflow, until="paused", message="d" * 300)
    page.set_viewport_size({"width": 360, "height": 740})
    for path in ("/", "/workflows", "/workflows/long", f"/runs/{run}?view=timeline", f"/runs/{run}?node={'a' * 90}"):
        page.goto(server.url + path)
        expect(page.get_by_role("navigation", name="Console")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 17, 22)")
    page.get_by_role("button", name="Switch between light and dark").click()
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 247, 249)")


def test_an_event_is_sent_with_its_payload_and_a_lost_server_is_noticed(project, blank_page):
    page = blank_page
    with Served(project) as server:
        run = server.start("ci", "nodes: [{id: ci, wait: {event: green, deadline_ms: 1m}}]", until="paused")
        page.goto(server.link)
        page.goto(f"{server.url}/runs/{run}")
        page.get_by_label("Payload").fill("{oops")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("not JSON")
        page.get_by_label("Payload").fill('{"sha": "abc", "id": 12345678901234567890}')
        page.keyboard.press("Enter")
        expect(pick(page, "ci")).to_contain_text('"sha": "abc"')
        assert json.loads(server.output(run, "ci"))["payload"]["id"] == 12345678901234567890
    expect(page.locator("#connection")).to_contain_text("out of date")


def test_a_page_without_the_token_asks_for_it(server, blank_page):
    blank_page.goto(f"{server.url}/workflows")
    blank_page.get_by_label("Token").fill(server.token)
    blank_page.keyboard.press("Enter")
    expect(blank_page.get_by_role("heading", level=1)).to_have_text("Workflows")
    assert blank_page.url == f"{server.url}/workflows"
