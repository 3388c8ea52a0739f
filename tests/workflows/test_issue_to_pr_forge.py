"""issue-to-pr's script, against a mock of the ways in which GitHub's REST API differs from Gitea's."""

import json
import runpy
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

forge = runpy.run_path(str(Path(__file__).resolve().parents[2] / "workflows/issue-to-pr/scripts/forge.py"))
main = forge["main"]
API = "/api/v3/repos/ada/shop/"


class GitHub(BaseHTTPRequestHandler):
    """Lists what the test put in `server.lists`, one item to a page, and adds what is posted."""

    def do_GET(self):
        assert self.headers["Authorization"] == "token dummy-forge-token"
        url = urlsplit(self.path)
        path = url.path.removeprefix(API)
        self.server.asked.append(path)
        if path == "issues/7":
            return self.reply({}, 301, Location="/elsewhere")
        items, page = self.server.lists.get(path, []), int(parse_qs(url.query)["page"][0])
        field = {"status": "statuses", "check-runs": "check_runs"}.get(path.rpartition("/")[2])
        shown, more = items[page - 1 : page], {"Link": '<more>; rel="next"'} if page < len(items) else {}
        return self.reply({"state": "pending", field: shown} if field else shown, **more)

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.lists.setdefault(self.path.removeprefix(API), []).append(body)
        self.reply(body, 201)

    def reply(self, body, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def github(monkeypatch):
    inputs = {"INPUTS_FORGE": "github", "INPUTS_GRACE": "600", "INPUTS_VERIFY": "true"}
    for name, value in {"GH_TOKEN": "dummy-forge-token", "WF_RUN_ID": "0c1d2e3f4a5b", **inputs}.items():
        monkeypatch.setenv(name, value)
    with HTTPServer(("127.0.0.1", 0), GitHub) as server:
        server.lists, server.asked = {}, []
        server.repository = f"http://127.0.0.1:{server.server_port}/ada/shop"
        server.issue = f"{server.repository}/issues/7"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def check_runs(*conclusions):
    return [
        {"name": f"job {index}", "status": "completed" if each else "queued", "conclusion": each}
        for index, each in enumerate(conclusions)
    ]


@pytest.mark.parametrize(
    ("statuses", "conclusions", "state"),
    [
        ([], [], "none"),
        ([], ["skipped", "neutral"], "none"),
        (["success"], ["success", "skipped"], "passed"),
        (["success"], ["success", None], "pending"),
        (["success", "error"], ["success"], "failed"),
        (["success"], ["success", "timed_out"], "failed"),
        ([], ["cancelled"], "failed"),
    ],
)
def test_every_page_of_statuses_and_check_runs_counts(github, statuses, conclusions, state):
    github.lists["commits/new/status"] = [{"context": each, "state": each} for each in statuses]
    github.lists["commits/new/check-runs"] = check_runs(*conclusions)
    assert main("checks", github.issue, "new", "")["state"] == state


@pytest.mark.parametrize(("now", "state"), [([], "pending"), (["skipped"], "failed"), (["success"], "passed")])
def test_a_check_that_failed_is_not_mended_by_going_away(github, now, state):
    github.lists["commits/old/check-runs"] = check_runs("success", "failure")
    github.lists["commits/new/check-runs"] = check_runs("success", *now)
    assert main("checks", github.issue, "new", "old")["state"] == state


@pytest.mark.parametrize(("conclusions", "state"), [([], "none"), (["success"], "passed")])
def test_good_news_waits_for_the_grace(github, conclusions, state):
    github.lists["commits/new/check-runs"] = check_runs(*conclusions)
    with pytest.raises(SystemExit, match="not all finished"):
        main("settled", github.issue, "new", "", time.time())
    assert main("settled", github.issue, "new", "", 0) == state


def pull(number, repository=1, state="open"):
    head = {"label": "ada:wf/issue-7-0c1d2e3f", "repo": {"id": repository}}
    return {"number": number, "state": state, "html_url": f"/pull/{number}", "head": head, "base": {"repo": {"id": 1}}}


def test_the_pull_request_and_the_comment_are_found_again_and_a_fork_is_not_mistaken_for_them(github):
    github.lists.update({"pulls": [pull(9, repository=2), pull(8)], "issues/7/comments": [{"body": "Me too"}]})
    assert main("open", github.issue, "new")["url"] == "/pull/8"
    assert main("comment", github.issue, "passed") == main("comment", github.issue, "passed")
    assert len(github.lists["pulls"]) == len(github.lists["issues/7/comments"]) == 2


def test_a_pull_request_that_a_person_closed_is_not_opened_again(github):
    github.lists["pulls"] = [pull(8, state="closed")]
    with pytest.raises(SystemExit, match="has been closed"):
        main("open", github.issue, "new")


def test_the_token_follows_no_redirect(github):
    with pytest.raises(SystemExit, match="301"):
        main("read", "7", github.repository)
    assert github.asked == ["issues/7"]


def test_each_forge_gets_only_its_own_token(github, monkeypatch):
    monkeypatch.setenv("INPUTS_FORGE", "auto")
    monkeypatch.delenv("GITEA_TOKEN", raising=False)
    assert forge["Forge"]("https://github.com/ada/shop/issues/7").api == "https://api.github.com/repos/ada/shop"
    with pytest.raises(SystemExit, match="Set GITEA_TOKEN"):
        forge["Forge"](github.issue)


@pytest.mark.parametrize(
    "remote",
    [
        "git@forge.example:ada/shop.git",
        "ssh://git@forge.example:22/ada/shop",
        "https://ada@forge.example/ada/shop.git/",
    ],
)
def test_a_remote_gives_the_web_address(remote):
    assert forge["web_address"](remote) == "https://forge.example/ada/shop"


@pytest.mark.parametrize("remote", ["", "/srv/shop.git", "https://forge.example/shop", "https://a:b@forge.example/a/b"])
def test_a_remote_with_no_web_address_or_with_a_password_is_refused(remote):
    with pytest.raises(SystemExit, match="repository's"):
        forge["web_address"](remote)
