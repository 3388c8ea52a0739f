"""Markdown, images and colours, in the console and in the saved page."""

import re

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.server.test_console import pick
from wf.host.secrets import Masker
from wf.server.view.colours import diff_lines, terminal
from wf.server.view.markdown import markdown

MASKER = Masker({"A_KEY": "dummy-secret-1234"})
PLAN = "# The plan\n\n| Step | Days |\n|---|--:|\n| Cut | 2 |\n\n![Sketch](shot.png)\n\n" + "1. Do `it`\n" * 12


def test_a_plan_its_picture_and_the_diff_are_drawn_here_and_in_the_saved_page(server, page, tmp_path):
    server.project.write("plan.md", PLAN)
    server.project.write("long.txt", "語" * 30_000)
    Image.new("RGB", (240, 60), "teal").save(server.project.dir / "shot.png")
    server.project.commit()
    workflow = r"""
        worktree: {enabled: true}
        nodes:
          - id: work
            bash: |
              cp plan.md shot.png long.txt "$ARTIFACTS_DIR"
              head -c 2000001 /dev/zero > "$ARTIFACTS_DIR/huge.png"
              echo 'def greet(): return "hi"' > greet.py
              printf '\033[31mFAILED\033[0m one\r\n'
          - {id: ok, depends_on: [work], approval: {message: Is it **good**?}}
        """
    run = server.start("planned", workflow, until="paused")
    page.goto(f"{server.url}/runs/{run}")
    plan = page.locator(".evidence .markdown")
    expect(plan.get_by_role("listitem").nth(5)).to_be_in_viewport()
    page.set_viewport_size({"width": 360, "height": 740})
    assert plan.bounding_box()["y"] < page.get_by_role("button", name="Approve").bounding_box()["y"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.set_viewport_size({"width": 1280, "height": 900})
    saved = tmp_path / "run.html"
    saved.write_bytes(server.get(f"/runs/{run}/export").body)
    for address in (page.url, saved.as_uri()):
        page.goto(address)
        expect(page.locator(".message strong")).to_have_text("good")
        expect(pick(page, "work").locator(".ink.red")).to_have_text("FAILED")
        page.get_by_role("link", name="Changes and artifacts").click()
        files = page.locator("#files")
        expect(files.get_by_role("heading", name="The plan")).to_be_visible()
        for name in ("Sketch", "shot.png"):
            expect(files.get_by_alt_text(name)).to_have_js_property("naturalWidth", 240)
        expect(files.locator(".added .magenta")).to_have_text(["def", "return"])
        expect(files).to_contain_text("Not shown: it is over 2 MB")
        expect(files).to_contain_text("Cut short: only the first 20,000 characters")


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x onerror=alert(1)>",
        "![a](https://example.com/a.png)",
        "![a](data:image/png;base64,AAAA)",
        "[a](javascript:alert(1)) [b](/runs/last) [c](//example.com)",
        '```"><img src=x>\n<img src=x>\n```',
        "```html\n<img src=x>\n```",
        "\x1b[1m<img src=x>",
    ],
)
def test_markdown_loads_nothing_and_links_only_to_the_web(text):
    assert not re.search("<img|href=", markdown(text, MASKER))


def test_markdown_hides_neither_a_definition_nor_the_signs_of_a_diff():
    assert "drop the tables" in markdown("[//]: # (drop the tables)", MASKER)
    assert '"ink red">-old' in markdown("See:\n--- a\n+++ b\n@@ -1 +1 @@\n-old\n+new", MASKER)


def test_a_secret_that_only_the_drawing_puts_together_is_masked():
    assert terminal("dummy-\x1b[31msecret\x1b[0m-1234", MASKER) == "[REDACTED]"
    assert "[REDACTED]" in markdown(r"dummy\-secret\-1234", MASKER)


def test_highlighting_keeps_every_character():
    lines = ["@@ -1 +1 @@", '-"""a\r', "+\ufeff\tb < c", " ", "", "\\ No newline at end of file"]
    assert [
        re.sub("<.*?>", "", html).replace("&#34;", '"').replace("&lt;", "<") for _, html in diff_lines(lines, "a.py")
    ] == lines


def test_a_colour_outlasts_a_default_background():
    assert terminal("\x1b[31;49mno\x1b[0m", MASKER) == '<i class="ink red">no</i>'
