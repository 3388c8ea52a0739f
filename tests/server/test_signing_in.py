"""The token in Chromium: it reaches this server by every kind of link, and no other server."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

from tests.server.served import RUNS, held_until

DOT = "R0lGODlhAQABAAAAACH5BAEKAAEALAAAAAABAAEAAAICTAEAOw=="


def test_a_server_on_another_port_gets_nothing_and_its_links_open_signed_in(server, page):
    run, received = server.start("plain", "nodes: [{id: a, bash: echo}]", until="completed"), []

    class Neighbour(BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(dict(self.headers))
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f'<a href="{server.url}/runs/{run[:8]}?token=wrong">The run</a>'.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Neighbour) as neighbour:
        threading.Thread(target=neighbour.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{neighbour.server_port}/")
        assert page.evaluate("localStorage.length") == 0
        page.get_by_role("link").click()
        neighbour.shutdown()
    expect(page.locator("#status")).to_have_text("completed")
    assert page.url == f"{server.url}/runs/{run}"
    assert page.context.cookies() == [] and server.token not in str(received)
    assert server.get(RUNS, {"Authorization": None, **received[0]}).status == 401


def test_a_wrong_token_is_called_wrong(server, page):
    page.evaluate("localStorage.clear()")
    page.goto(server.url)
    expect(page.get_by_label("Token")).to_be_focused()
    expect(page.get_by_role("alert")).to_have_count(0)
    page.get_by_label("Token").fill("guess")
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("alert")).to_have_text("That token is wrong.")


def test_streams_downloads_and_pictures_carry_the_token(server, page):
    script = f"{held_until('go')}; cd $ARTIFACTS_DIR; echo {DOT} | base64 -d > é.gif; echo '<b>x</b>' > z.html"
    run = server.start("leaves", f'nodes: [{{id: a, bash: "{script}"}}]')
    with page.expect_response(lambda reply: "/stream" in reply.url) as stream:
        page.goto(f"{server.url}/runs/{run}?view=files")
    assert stream.value.status == 200
    server.project.write("go")
    expect(page.locator("#status")).to_have_text("completed")
    picture = page.locator(".file", has_text="é.gif")
    expect(picture).to_be_visible()
    picture.evaluate("details => details.open = true")
    with page.expect_download() as saved:
        picture.get_by_role("link", name="Download").click()
    assert saved.value.path().read_bytes() == base64.b64decode(DOT)
    with page.expect_download() as saved:
        page.get_by_role("link", name="Save as HTML").click()
    assert saved.value.suggested_filename == f"run-{run[:8]}.html" and b"z.html" in saved.value.path().read_bytes()
    with page.expect_popup() as opened:
        picture.get_by_role("link", name="Open").click()
    expect(opened.value.get_by_role("img", name="é.gif")).to_have_js_property("naturalWidth", 1)
    page.goto(f"{server.url}/api/artifacts/{run}/z.html")
    expect(page.locator("main pre")).to_have_text("<b>x</b>")
