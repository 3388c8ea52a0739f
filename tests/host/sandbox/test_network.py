import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from wf.errors import RefusedError, WorkflowError
from wf.host.sandbox.hosts import Host, allowed_domain

only_bubblewrap = pytest.mark.parametrize("mechanism", ["bubblewrap"], indirect=True)


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or b"served"
        self.server.seen.append((self.command, self.path, self.headers["Host"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def do_CONNECT(self):
        self.server.seen.append((self.command, self.path, self.headers["Proxy-Authorization"]))
        self.send_response(200)
        self.end_headers()
        self.close_connection = False

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server():
    with serving() as server:
        yield server


def allowing(*domains):
    return {"network": {"allowedDomains": list(domains)}}


def test_the_network_is_open_until_an_empty_list_closes_it(place, server):
    assert place.run(f"curl -s {server.url}/open") == (0, "served")
    udp = f"import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {server.server_address})"
    ran = place.run(f'{sys.executable} -c "{udp}"; curl -sS --noproxy "*" {server.url}/closed', settings=allowing())
    assert ran.status != 0 and len(server.seen) == 1
    assert "allowedDomains" in place.sandbox.explain(ran.output)[0]


@only_bubblewrap
def test_the_model_stays_reachable_and_its_neighbour_does_not(place, server):
    with serving() as other:
        script = f"curl -s {server.url}/v1; curl -s {other.url}; curl -s --noproxy '' {other.url}"
        ran = place.run(script, settings=allowing(), model_urls=[f"{server.url}/v1"])
    assert ran.output.startswith("servedwf's sandbox does not allow 127.0.0.1") and not other.seen


@only_bubblewrap
def test_the_proxy_passes_allowed_hosts_only(place, server):
    url = f"http://localhost:{server.server_port}"
    script = f"""
        curl -s -H 'Host: other.test' '{url}/plain?a=1'; curl -s -p {url}/tunnel
        head -c 3000000 /dev/zero | curl -s -H Expect: --data-binary @- {url} | wc -c
        curl -s --noproxy '' {server.url}; curl -s --noproxy '' -p {server.url}
    """
    ran = place.run(script, settings=allowing("localhost"))
    assert ran.output.startswith("servedserved3000000\nwf's sandbox") and len(server.seen) == 3
    assert server.seen[0] == ("GET", "/plain?a=1", f"localhost:{server.server_port}")
    assert "refused 127.0.0.1" in place.sandbox.explain("")[0]


@only_bubblewrap
def test_a_wildcard_does_not_lead_to_this_machine(place, server):
    ran = place.run(f"curl -s --noproxy '' http://localhost:{server.server_port}", settings=allowing("*"))
    assert "does not allow" in ran.output and not server.seen


@only_bubblewrap
def test_it_goes_on_through_the_users_proxy(place, server):
    place.env |= dict.fromkeys(["http_proxy", "HTTPS_PROXY"], server.url.replace("//", "//me:pw@"))
    script = "curl -s -d sent http://a.one.test/x; curl -s -p http://b.one.test:8/y; curl -s http://two.test"
    ran = place.run(script, settings=allowing("*.one.test"))
    assert ran.output.startswith("sentservedwf's sandbox does not allow two.test")
    assert server.seen[:2] == [
        ("POST", "http://a.one.test/x", "a.one.test"),
        ("CONNECT", "b.one.test:8", "Basic bWU6cHc="),
    ]


@pytest.mark.parametrize("mechanism", ["Landlock"], indirect=True)
def test_landlock_refuses_to_filter_by_host(place, server):
    for arguments in ({"settings": allowing("one.test")}, {"settings": allowing(), "model_urls": [server.url]}):
        with pytest.raises(RefusedError, match=r"cannot filter by host.*Install bubblewrap"):
            place.run("true", **arguments)


@pytest.mark.parametrize(
    ("allowed", "asked", "covers"),
    [
        ("One.test", "one.test.:443", True),
        ("one.test", "a.one.test:443", False),
        ("*.one.test", "a.b.one.test:443", True),
        ("*.one.test", "noone.test:443", False),
        ("one.test:443", "one.test:22", False),
        ("bücher.test", "xn--bcher-kva.test:443", True),
        ("[::1]", "[::1]:80", True),
    ],
)
def test_which_hosts_an_entry_covers(allowed, asked, covers):
    assert allowed_domain(allowed).covers(Host.parse(asked)) == covers


@pytest.mark.parametrize("text", ["", "https://one.test", "one.test/path", "a b", "one.test:x", "a@one.test", "a.*"])
def test_a_bad_entry_is_an_error(text):
    with pytest.raises(WorkflowError, match="is not a host"):
        allowed_domain(text)
