"""Runs the installed `wf` command in a scratch folder."""

import json
import os
import subprocess
import time
from textwrap import dedent

import psutil


class RunView:
    """A `get --json --verbose --events` document."""

    def __init__(self, document):
        self.document = document
        self.id, self.status, self.metadata = document["id"], document["status"], document["metadata"]
        self.nodes = {node["nodeId"]: node for node in document["nodes"]}
        self.states = {path: node["state"] for path, node in self.nodes.items()}
        self.pending = document["pending"]

    def output(self, path):
        return self.nodes[path]["output"]

    def error(self, path):
        return self.nodes[path]["error"]

    def events(self, event_type, path=None):
        wanted = (event for event in self.document["events"] if event["event_type"] == event_type)
        return [event["data"] for event in wanted if path is None or event["step_name"] == path]


def checked(done, code):
    assert code is None or done.returncode == code, f"exit {done.returncode}\n{done.stdout[-2000:]}\n{done.stderr}"
    return done


class Project:
    def __init__(self, folder, home, model):
        folder.mkdir()
        self.dir, self.home, self.model = folder, home, model
        self.background = []
        self.env = {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(home),
            "WF_HOME": str(home / ".wf"),
            "ANTHROPIC_API_KEY": "dummy-key-for-tests",
            "ANTHROPIC_BASE_URL": model.url,
        }

    def write(self, name, content=""):
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).lstrip("\n").encode())
        return path

    def read(self, name):
        return (self.dir / name).read_bytes().decode()

    def has(self, name):
        return (self.dir / name).exists()

    def words(self, name):
        return self.read(name).split() if self.has(name) else []

    def wf(self, *args, code=0, timeout=90):
        """Run `wf`, and check its exit code unless `code` is None."""
        done = self._execute(args, timeout)
        assert "Traceback" not in done.stderr, done.stderr
        return checked(done, code)

    def _execute(self, args, timeout):
        streams = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True}
        return subprocess.run(["wf", *args], cwd=self.dir, env=self.env, timeout=timeout, **streams)

    def json(self, *args, **options):
        return json.loads(self.wf(*args, "--json", **options).stdout)

    def get(self, run="last"):
        return RunView(self.json("get", run, "--verbose", "--events"))

    def run(self, workflow, *args, **options):
        """Save the workflow as flow.yaml, run it, and read the run back."""
        self.write("flow.yaml", workflow)
        return self.get(self.json("run", "flow.yaml", *args, **options)["id"])

    def start(self, *args):
        """Start `wf` in the background. It is killed when the test ends."""
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(
            ["wf", *args], cwd=self.dir, env=self.env, start_new_session=True, stdin=quiet, stdout=quiet, stderr=quiet
        )
        self.background.append(process)
        return process

    def git(self, *args):
        done = subprocess.run(["git", *args], cwd=self.dir, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self):
        """Commit everything, making the folder a repository first if need be. Returns the commit."""
        if not self.has(".git"):
            self.git("init", "-q", "-b", "main")
            self.git("config", "user.name", "Test")
            self.git("config", "user.email", "test@example.invalid")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "work")
        return self.git("rev-parse", "HEAD")

    def close(self):
        for process in self.background:
            process.kill()
            process.wait()


def eventually(condition, seconds=30):
    """Wait until the condition gives a true value, and return that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.05)
    return value


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
