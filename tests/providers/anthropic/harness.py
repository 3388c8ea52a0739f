"""Calls the provider as the engine does, and keeps what it metered and emitted."""

import asyncio
import json
import os
from http.server import BaseHTTPRequestHandler

from tests.support.model_server import ModelServer
from wf.providers import catalog
from wf.providers.protocol import AgentRequest, Meter, Supervisor

DONE = {"text": "done"}


def use(tool, **arguments):
    return {"tool": tool, "input": arguments}


class StopError(Exception):
    pass


class Overseer(Supervisor):
    """Has a failed request repeated at once, up to `patience` times, and notes what it is told."""

    def __init__(self, patience=0, on_check=lambda: None):
        self.patience, self.check = patience, on_check
        self.sessions, self.refusals, self.waiting = [], [], []

    def session_began(self, session):
        self.sessions.append(session)

    async def refused(self, error, own_delay_ms=None):
        self.refusals.append(error.failure_class)
        if len(self.refusals) > self.patience:
            raise error

    def messages(self):
        return self.waiting

    def delivered(self, count):
        del self.waiting[:count]

    @property
    def going_on(self):
        """The fields of the call that continues the last one."""
        return {"session": self.sessions[-1], "was_cut_short": True, "prompt": "Carry on.", "supervisor": self}


class Agent:
    def __init__(self, folder, server):
        self.server = server
        self.cwd = folder / "my prøject"
        self.cwd.mkdir()
        self.sessions = folder / "state" / "sessions"
        self.env = {"PATH": os.environ["PATH"], "ANTHROPIC_API_KEY": "dummy", "ANTHROPIC_BASE_URL": server.url}

    async def start(self, *script, prompt="Go.", **fields):
        self.server.load(script)
        self.meter, self.emitted = Meter(), []
        request = AgentRequest("anthropic", prompt, str(self.cwd), self.env, str(self.sessions), **fields)
        return await catalog.load("anthropic", {}).call(request, self.meter, self.emitted.append)

    def call(self, *script, **fields):
        return asyncio.run(self.start(*script, **fields))

    def cancel_when(self, condition, *script, **fields):
        async def scenario():
            task = asyncio.create_task(self.start(*script, **fields))
            while not (task.done() or condition()):
                await asyncio.sleep(0.01)
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled()

        asyncio.run(scenario())

    def tool(self, step, **fields):
        """The text that the model gets back from one tool call, and whether it is marked as an error."""
        self.call(step, DONE, **fields)
        (result,) = self.results()
        return result["content"][0].get("text"), result["is_error"]

    def results(self):
        return self.bodies[-1]["messages"][-1]["content"]

    def events(self, kind):
        return [event for event in self.emitted if event and event["type"] == kind]

    @property
    def bodies(self):
        return [request["body"] for request in self.server.requests]


def frames(*blocks, stop_reason="end_turn"):
    """The events of a whole reply. A block is its opening followed by its deltas."""
    events = [{"type": "message_start", "message": {"model": "raw", "usage": {"input_tokens": 7, "output_tokens": 1}}}]
    for index, (opening, *deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": opening})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 3}})
    return [*events, {"type": "message_stop"}]


def text(*pieces):
    return [{"type": "text", "text": ""}, *({"type": "text_delta", "text": piece} for piece in pieces)]


def bash(call_id, partial_json):
    opening = {"type": "tool_use", "id": call_id, "name": "Bash", "input": {}}
    return [opening, {"type": "input_json_delta", "partial_json": partial_json}]


class _RawHandler(BaseHTTPRequestHandler):
    def log_message(self, *args):
        pass

    def do_POST(self):
        self.server.requests.append({"body": json.loads(self.rfile.read(int(self.headers["content-length"])))})
        step = self.server.script.pop(0)
        if isinstance(step, list):
            step = 200, "text/event-stream", "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in step)
        status, content_type, payload = step
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.end_headers()
        self.wfile.write(payload.encode())


class RawServer(ModelServer):
    """For replies that the scripted model never gives: a step is a list of events, or (status, type, payload)."""

    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _RawHandler
