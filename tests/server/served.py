"""The installed `wf serve` on a free loopback port, and a plain HTTP client for it."""

import http.client
import json
import subprocess
import tempfile
from contextlib import closing
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from tests.support.project import eventually

RUNS = "/api/workflows/runs"


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def refusal(self):
        return self.status, self.json["error"]


class Served:
    def __init__(self, project, *options):
        self.project, self._stderr = project, tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = subprocess.Popen(
            ["wf", "serve", "--port", "0", *options],
            cwd=project.dir,
            env=project.env,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            text=True,
            start_new_session=True,
        )
        self.link = self.process.stdout.readline().strip()
        parts = urlsplit(self.link)
        self.address, self.url, self.token = parts.netloc, f"http://{parts.netloc}", parse_qs(parts.query)["token"][0]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate()
        with self._stderr:
            self._stderr.seek(0)
            assert "Traceback" not in (written := self._stderr.read()), written

    def open(self, method, path, body=None, headers=()):
        """A header set to None is left out."""
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json", **dict(headers)}
        connection = http.client.HTTPConnection(self.address, timeout=60)
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        sent = {"Connection": "close", **{name: value for name, value in headers.items() if value is not None}}
        connection.request(method, path, body, sent)
        return connection.getresponse()

    def call(self, method, path, body=None, headers=()):
        with closing(self.open(method, path, body, headers)) as response:
            return Reply(response.status, response.headers, response.read())

    def get(self, path, headers=()):
        return self.call("GET", path, None, headers)

    def post(self, path, body=None, headers=()):
        return self.call("POST", path, body, headers)

    def define(self, name, workflow):
        self.project.write(f".wf/workflows/{name}.yaml", workflow)

    def start(self, name, workflow, until=None, **body):
        """Returns the run's id, once the run has the status `until`."""
        self.define(name, workflow)
        reply = self.post(f"/api/workflows/{name}/run", body)
        assert reply.status == 200, reply.body
        return self.reaches(reply.json["run"]["id"], until)["id"] if until else reply.json["run"]["id"]

    def run(self, run_id):
        return self.get(f"{RUNS}/{run_id}").json["run"]

    def reaches(self, run_id, status):
        return eventually(lambda: (run := self.run(run_id))["status"] == status and run)

    def output(self, run_id, node):
        return self.get(f"/runs/{run_id}/output?node={node}").body.decode()


def frames(response):
    """The id and the event of each frame of an event stream."""
    number = None
    for line in response:
        field, _, value = line.decode().rstrip("\n").partition(": ")
        if field == "id":
            number = int(value)
        elif field == "data":
            yield number, json.loads(value)


def held_until(name):
    """Bash that waits for a file, and gives up after a minute so that no failed test leaves it behind."""
    return f"for _ in $(seq 1200); do test -e {name} && break; sleep 0.05; done"
