"""Runs workflows inside the test's own process, through the operations that the commands use.

Every run that is read back is audited: its rows fit the published field list, nothing in it is left open once it has
ended, and its total is exactly what the priced provider charged.
"""

import asyncio
import json
import os
from collections import defaultdict
from contextlib import chdir
from subprocess import CompletedProcess
from textwrap import dedent
from typing import NamedTuple
from unittest.mock import patch

import pytest

from tests.support.project import Project, RunView, checked
from tests.support.random_flows import PRICE, TOKENS
from tests.support.record_fields import violations
from wf.cli import run_command
from wf.engine.log.readers import Observer
from wf.engine.resume.forecast import by_path
from wf.language.capabilities import Capabilities
from wf.language.places import find_places
from wf.providers import catalog
from wf.providers.protocol import AgentReply, ProviderError, SessionLostError
from wf.records.clock import Clock
from wf.records.events import CACHE_EVENT_TYPES, EXECUTION_EVENT_TYPES, NODE_EVENT_TYPES
from wf.runs.answers import Which, send_answer, send_signal
from wf.runs.cancel import cancel_run
from wf.runs.context import Context
from wf.runs.documents import run_document
from wf.runs.drive import drive, follow
from wf.runs.outputs import read_output
from wf.runs.resume import Resumption, foresee_resume, request_resume
from wf.runs.start import Request, compile_request, start_run

ENDED = ("completed", "failed", "cancelled")


class SkippingClock(Clock):
    """It spares retries their waits, and can be set ahead."""

    def __init__(self):
        self.delays, self.ahead = [], 0

    def time(self):
        return super().time() + self.ahead

    async def sleep(self, seconds):
        self.delays.append(seconds)
        await super().sleep(0)


class PricedAgent:
    """A provider that reports cost. It echoes its prompt unless `script`, or else `reply`, says otherwise.

    A step is the reply's text, or a dict of `text`, `fail` (a failure class), `sleep` (seconds, once charged), `emit`
    (events), `do` (a function of the request) and `meter` (fields that replace the usual charge).
    """

    def __init__(self):
        self.capabilities = Capabilities(
            *[True] * 5,
            resumes=True,
            forks=True,
            structured_output="native",
            options=frozenset({"systemPrompt"}),
            confines=True,
        )
        self.script = []
        self.reply = lambda request: request.prompt
        self.requests = []
        self.sessions = {}
        self.threads = []
        """For each call: the prompts of the session that it continued, then its own."""
        self.meters = defaultdict(list)

    @property
    def prompts(self):
        return [request.prompt for request in self.requests]

    async def call(self, request, meter, emit):
        if request.session is not None and request.session not in self.sessions:
            raise SessionLostError(request.session)
        thread = [*self.sessions.get(request.session, ()), request.prompt]
        self.requests.append(request)
        self.threads.append(thread)
        session = f"{len(self.requests):08}-session"
        step = self.script.pop(0) if self.script else self.reply(request)
        step = {"text": step} if isinstance(step, str) else step
        charge = {"called": True, "tokens": dict(TOKENS), "cost_usd": PRICE, "stop_reason": "end_turn", "turns": 1}
        vars(meter).update(charge, **step.get("meter", {}))
        self.meters[request.env["WF_RUN_ID"]].append(meter)
        for event in step.get("emit", ()):
            emit(event)
        if "do" in step:
            step["do"](request)
        if "sleep" in step:
            await asyncio.sleep(step["sleep"])
        if "fail" in step:
            raise ProviderError(step["fail"], step.get("text", "scripted failure"))
        self.sessions[session] = thread
        return AgentReply(step.get("text", request.prompt), session)


class Outcome(RunView):
    """A run as it stood when it was read, with the means to go on with it."""

    def __init__(self, flows, document):
        super().__init__(document)
        self.flows, self.log, self.children = flows, document["events"], document["children"]
        self.cost = self.metadata.get("total_cost_usd")
        self.tokens = (self.metadata.get("total_tokens_in"), self.metadata.get("total_tokens_out"))
        self.waiting = sorted(pause["path"] for pause in self.pending)
        self.notices = [data["message"] for data in self.events("run_notice")]

    def __repr__(self):
        return f"<run {self.status} {self.states} {self.metadata.get('error')}>"

    @property
    def row(self):
        return self.flows.context.store.runs.get(self.id)

    @property
    def result(self):
        assert self.status == "completed", self
        return read_output(self.flows.context, self.row).whole_text()

    def whole(self, path):
        return read_output(self.flows.context, self.row, path).whole_text()

    def last(self, path):
        """The data of the node's latest execution row."""
        return self.rows(path)[-1]

    def rows(self, path):
        kinds = EXECUTION_EVENT_TYPES.values()
        return [each["data"] for each in self.log if each["step_name"] == path and each["event_type"] in kinds]

    def story(self, path):
        """The node's rows, each as one word."""
        words = {event_type: word for word, event_type in (EXECUTION_EVENT_TYPES | CACHE_EVENT_TYPES).items()}
        events = (each for each in self.log if each["step_name"] == path and each["event_type"] in words)
        return " ".join(words[each["event_type"]] for each in events)

    def failure(self, path):
        assert self.states[path] == "failed", self
        return self.last(path)["failure_kind"]

    def transcript(self):
        with open(self.document["transcript_path"], encoding="utf-8") as file:
            return [json.loads(line) for line in file]

    def child(self, index=0):
        return self.flows.get(self.children[index])

    def resume(self, from_node=None, reload=False, stay=0, **more):
        context, row = self.flows.context, self.row
        drive(context, row, Observer(), stay, request_resume(context, row, Resumption(from_node, reload, **more)))
        return self.flows.get(self.id)

    def foresee(self, from_node=None, **more):
        """By path: the verdict of a dry resume, and its reasons."""
        outlooks = foresee_resume(self.flows.context, self.row, Resumption(from_node, **more))
        return {node["path"]: (node["verdict"], *node["reasons"]) for node in by_path(outlooks)}

    def reload(self, workflow, **options):
        self.flows.save("flow.yaml", workflow)
        return self.resume(reload=True, **options)

    def answer(self, *choices, text="", node=None, occurrence=None):
        send_answer(self.flows.context, self.row, Which(node, occurrence), choices, text, "test")
        return self.follow()

    def approve(self, text="", **which):
        return self.answer("approve", text=text, **which)

    def reject(self, text="", **which):
        return self.answer("reject", text=text, **which)

    def signal(self, event, node=None, **payload):
        send_signal(self.flows.context, self.row, Which(node), event, payload, "test")
        return self.follow()

    def follow(self, stay=0):
        follow(self.flows.context, self.row.root_id, Observer(), stay)
        return self.flows.get(self.id)

    def cancel(self):
        cancel_run(self.flows.context, self.row, "by the test")
        return self.flows.get(self.id)


class Said(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def run_here(capture, args):
    """One `wf` command, in this process's present folder and environment."""
    capture.readouterr()
    exit_code = run_command(list(map(str, args)))
    out, err = capture.readouterr()
    assert "Internal error" not in out + err, out + err
    return CompletedProcess(args, exit_code, out, err)


class InProcess(Project):
    """Its commands run in the test's process, which spares each a start-up and the import of a provider's SDK."""

    def __init__(self, folder, home, model, capture):
        super().__init__(folder, home, model)
        self._capture = capture

    def _execute(self, args, timeout):
        with chdir(self.dir), patch.dict(os.environ, self.env, clear=True):
            return run_here(self._capture, args)


class Flows(Project):
    def __init__(self, folder, home, model, capture):
        super().__init__(folder, home, model)
        self.context = Context(find_places(str(folder)), SkippingClock())
        self.agent = PricedAgent()
        self.clock, self.delays = self.context.clock, self.context.clock.delays
        self._capture = capture
        self._audited = set()

    def save(self, name, workflow):
        """A bare list of nodes will do. The provider is the priced one, unless the file names its own."""
        text = dedent(workflow).lstrip("\n")
        text = f"nodes:\n{text}" if text.startswith("- ") else text
        return self.write(name, text if "\nprovider:" in f"\n{text}" else f"provider: priced\n{text}")

    def run(self, workflow, stay=0, **request):
        self.save("flow.yaml", workflow)
        compiled = compile_request(self.context, "flow.yaml", Request(**request))
        row = start_run(self.context, compiled, Request(**request))
        drive(self.context, row, Observer(), stay, (compiled, Request(**request).overrides))
        return self.get(row.id)

    def get(self, run="last"):
        document = run_document(self.context, self.context.find(run), verbose=True, events=True)
        outcome = Outcome(self, json.loads(json.dumps(document)))
        self._audit(outcome)
        return outcome

    def cli(self, *args, code=0):
        """One `wf` command, with its exit code checked unless `code` is None."""
        done = checked(run_here(self._capture, args), code)
        return Said(done.stdout, done.stderr)

    def _audit(self, run):
        assert [event["event_order"] for event in run.log] == list(range(1, len(run.log) + 1))
        for event in run.log:
            if event["id"] not in self._audited and event["event_type"] in NODE_EVENT_TYPES:
                assert not _violations(event["data"]), event
                assert "Internal error" not in event["data"].get("error", ""), event["data"]["error"]
                self._audited.add(event["id"])
        assert "Internal error" not in run.metadata.get("error", ""), run
        meters = self._meters(run)
        if run.status not in ENDED:
            return
        assert run.document["terminal_record"]["status"] == run.status
        assert not [path for path in run.nodes if run.states[path] == "running" and run.last(path)["type"] != "halt"]
        if meters and all(meter.cost_usd == PRICE for meter in meters):
            assert run.cost == PRICE * len(meters), "the total is not what was charged"
        if meters and all(meter.tokens == TOKENS and not meter.tokens_unknown for meter in meters):
            assert run.tokens == (TOKENS["input"] * len(meters), TOKENS["output"] * len(meters))

    def _meters(self, run):
        below = (meter for child in run.children for meter in self._meters(self.get(child)))
        return [*self.agent.meters[run.id], *below]

    def close(self):
        self.context.close()
        super().close()


_VERDICTS = {}
_FREE_TEXT = frozenset(("id", "startedAt", "sampledAt", "node_output", "error", "session_id", "sessionPreview"))


def _violations(data):
    """Rows that differ only in ids, times and amounts get the same verdict, which is slow to reach."""
    shape = repr(_shape(data))
    if shape not in _VERDICTS:
        _VERDICTS[shape] = violations("Persisted event data", data)
    return _VERDICTS[shape]


def _shape(value, key=None):
    if isinstance(value, dict):
        return {name: _shape(member, name) for name, member in value.items()}
    if isinstance(value, list):
        return [_shape(member) for member in value]
    return type(value) if key in _FREE_TEXT or type(value) in (int, float) else value


@pytest.fixture
def project(tmp_path, scratch_home, model, capfd):
    """Takes the place of the usual `project` where it is imported: for tests in which wf's process plays no part."""
    made = InProcess(tmp_path / "my prøject", scratch_home, model, capfd)
    yield made
    made.close()


@pytest.fixture
def flows(tmp_path, scratch_home, model, monkeypatch, capfd):
    """A working directory in which workflows run in this process, with no wait between retries."""
    made = Flows(tmp_path / "my prøject", scratch_home, model, capfd)
    find_plugin = catalog._plugin

    monkeypatch.setattr(
        catalog, "_plugin", lambda name: made.agent if name in ("priced", "other") else find_plugin(name)
    )
    monkeypatch.chdir(made.dir)
    for name in ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"):
        monkeypatch.setenv(name, made.env[name])
    yield made
    made.close()
