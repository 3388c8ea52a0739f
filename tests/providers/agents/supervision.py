"""The engine's side of a call, for tests, and a scripted agent that knows only what its conversation says."""

import asyncio
import json

from wf.providers.protocol import Supervisor

REPEATED = ("rate_limited", "overloaded", "transient")


class StoppedError(Exception):
    pass


class Overseer(Supervisor):
    """Repeats a few failed requests at once, stops when `stop_when` says so, and keeps what it was told."""

    def __init__(self, repeats=3, stop_when=lambda: False):
        self.repeats, self.stop_when = repeats, stop_when
        self.session, self.refusals, self.inbox = None, [], []

    def session_began(self, session):
        self.session = session

    def check(self):
        if self.stop_when():
            raise StoppedError

    async def refused(self, error, own_delay_ms=None):
        self.refusals.append(error.failure_class)
        if error.failure_class not in REPEATED or len(self.refusals) > self.repeats:
            raise error

    def messages(self):
        return tuple(self.inbox)

    async def wait_for_messages(self):
        # The scripted model's thread fills the inbox too, and could not set an event.
        while not self.inbox:
            await asyncio.sleep(0.01)
        return self.messages()

    def delivered(self, count):
        del self.inbox[:count]

    def going_on(self):
        """The fields of the call that follows one which was cut short."""
        assert self.session
        return {"session": self.session, "was_cut_short": True, "prompt": "Go on."}


def worker(agent, commands):
    """A step that runs the next command, going by the number of tool results that the model is shown."""

    def step(body):
        said = json.dumps(body)
        done = sum(map(said.count, ('"type": "tool_result"', '"type": "function_call_output"', '"functionResponse"')))
        return (agent.shell(commands[done]) if done < len(commands) else {"text": "done"}) | {"repeat": True}

    return step
