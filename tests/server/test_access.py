"""Who may call the server, and what it makes of bad requests."""

import re

import pytest

from tests.server.served import RUNS

NO_TOKEN = {"Authorization": None}


@pytest.fixture(scope="module")
def gate(server):
    return server.start("gate", "nodes: [{id: ok, approval: {message: Go on}}]", until="paused")


def test_it_listens_on_loopback_with_a_long_token(server):
    assert server.address.startswith("127.0.0.1:") and len(server.token) >= 32


def test_every_route_needs_the_token(server, gate):
    paths = server.get("/api/openapi.json").json["paths"]
    routes = [(method.upper(), re.sub(r"\{\w+\}", gate, path)) for path in paths for method in paths[path]]
    pages = ["/", "/workflows", "/workflows/gate", "/api/openapi.json", "/nowhere"]
    pages += [f"/runs/{gate}{part}" for part in ("", "/files", "/output", "/export", "/outlook", "/edits")]
    for method, path in [*routes, *(("GET", page) for page in pages)]:
        for authorization in (None, "Bearer wrong", "Bearer ", "Bearer tøken", f"Basic {server.token}"):
            reply = server.call(method, path, headers={"Authorization": authorization})
            assert (reply.status, reply.headers["www-authenticate"]) == (401, "Bearer"), (path, authorization)
    assert len(routes) > 12 and server.run(gate)["status"] == "paused"


def test_the_link_opens_a_page_and_sets_no_cookie(server, gate):
    reply = server.get(f"/runs/{gate}?view=timeline&token={server.token}", NO_TOKEN)
    assert (reply.status, reply.headers["set-cookie"]) == (200, None)
    assert server.get("/?token=wrong", NO_TOKEN).status == 401
    assert server.get(f"{RUNS}?token={server.token}", NO_TOKEN).status == 401


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("[::1]:1", 200), ("example.invalid", 403), ("localhost.example.invalid", 403), ("", 403)],
)
def test_the_host_header_is_checked(server, host, status):
    assert server.get(RUNS, {"Host": host}).status == status


def test_only_its_own_pages_may_call_it(server, gate):
    for origin in ("http://127.0.0.1:1", "https://example.invalid", "null"):
        reply = server.post(f"{RUNS}/{gate}/approve", headers={"Origin": origin})
        assert reply.refusal == (403, "wrong_origin")
    assert server.get(RUNS, {"Origin": "https://example.invalid"}).refusal == (403, "wrong_origin")
    own = server.post(f"{RUNS}/{gate}/approve", {"node": "other"}, {"Origin": server.url})
    assert own.refusal == (409, "stale_answer")


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"comment": ', 400, "not valid JSON"),
        (b'{"comment": NaN}', 400, "NaN"),
        (b'{"comment": "caf\xe9"}', 400, "not UTF-8"),
        (b"[" * 100_000, 400, "nested deeper"),
        (b"[]", 400, "must be a JSON object"),
        (b'{"comment": 7}', 400, "`comment`"),
        (b'{"comment": "a\\u0000"}', 400, "NUL"),
        (b'{"ocurrence": "x"}', 400, "`ocurrence` in the body is not a key"),
        (b" " * (5 << 20) + b"{}", 413, "5 MiB"),
        ([b" " * (1 << 20)] * 6, 413, "5 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_refused_with_its_cause(server, gate, body, status, cause):
    reply = server.post(f"{RUNS}/{gate}/approve", body)
    assert reply.status == status and cause in reply.json["message"]
    assert len(server.run(gate)["pending"]) == 1


def test_other_bad_requests_name_their_cause(server, gate):
    assert server.post(f"{RUNS}/{gate}/approve", b"a=b", {"Content-Type": "text/plain"}).refusal == (415, "not_json")
    assert "`limit`" in server.get(f"{RUNS}?limit=-1").json["message"]
    assert server.get(f"{RUNS}?status=done").refusal == (400, "bad_usage")
    assert server.get(f"{RUNS}/{gate}/stream", {"Last-Event-ID": "x"}).refusal == (400, "bad_usage")
    assert server.get(f"{RUNS}/{gate}/approve").refusal == (405, "wrong_method")
    assert server.get("/api/nothing").refusal == server.get(f"{RUNS}/%00").refusal == (404, "not_found")


def test_only_discovered_workflows_start(server, gate):
    stray = server.project.write("stray.yaml", "nodes: [{id: a, bash: touch strayed}]")
    before = server.get(RUNS).json["total"]
    for name in (
        "stray.yaml",
        "stray",
        "gat",
        ".wf/workflows/gate.yaml",
        "..%2Fstray.yaml",
        stray.as_uri()[7:],
    ):
        assert server.post(f"/api/workflows/{name}/run").refusal == (404, "not_found")
    assert server.get(RUNS).json["total"] == before


def test_a_name_that_looks_like_a_path_starts_the_workflow_of_that_name(server):
    server.project.write("twin.yaml", "nodes: [{id: a, bash: echo stray}]")
    server.define("twin", "{name: twin.yaml, nodes: [{id: a, bash: echo discovered}]}")
    run = server.reaches(server.post("/api/workflows/twin.yaml/run").json["run"]["id"], "completed")
    assert server.output(run["id"], "a") == "discovered"


def test_artifacts_are_inert_and_stay_in_their_folder(server):
    server.project.write("private", "private")
    script = """
        nodes:
          - id: a
            bash: |
              here=$PWD; cd $ARTIFACTS_DIR; mkdir 'sub dir'; echo '<b>' > 'sub dir/é #1.html'; printf '\\0\\377' > a.png
              ln -s "$here/private" file; ln -s "$here" folder; ln -s a.png inside; mkfifo pipe
        """
    run = server.start("files", script, until="completed")
    assert [each["path"] for each in server.get(f"/api/runs/{run}/artifacts").json["files"]] == [
        "a.png",
        "sub dir/é #1.html",
    ]
    page = server.get(f"/api/artifacts/{run}/sub%20dir/%C3%A9%20%231.html")
    assert (page.body, page.headers.get_content_type()) == (b"<b>\n", "text/plain")
    assert page.headers["x-content-type-options"] == "nosniff" and "sandbox" in page.headers["content-security-policy"]
    assert server.get(f"/api/artifacts/{run}/inside").body == b"\0\xff"
    absolute = (server.project.dir / "private").as_uri()[7:]
    for path in ("file", "folder/private", "../../../../wf.db", "%2E%2E%2Fx", absolute):
        assert server.get(f"/api/artifacts/{run}/{path}").refusal == (403, "outside_artifacts")
    for path in ("pipe", "sub%20dir", "", "a%00", "x" * 300):
        assert server.get(f"/api/artifacts/{run}/{path}").refusal == (404, "not_found")
