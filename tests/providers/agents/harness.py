"""Calls a real back end as the engine does: under a tree, which ends what a failed or cancelled call left behind."""

import asyncio
import json
import os
import uuid
from contextlib import suppress

import psutil
import pytest

from tests.support.processes import running
from tests.support.programs import require
from wf.host.processes.process_tree import Guardian
from wf.providers import catalog
from wf.providers.protocol import AgentRequest, Meter, ProviderError
from wf.providers.structured import call_structured

DONE = {"text": "done"}


class Agent:
    def __init__(self, backend, folder, home, server):
        for program in backend.programs:
            require(program)
        self.name, self.shell, self.server, self.home = backend.name, backend.shell, server, home
        self.retries_itself, self.settings = backend.retries_itself, {}
        self.cwd = folder / "my prøject"
        self.cwd.mkdir()
        self._sessions = folder / "sessions"
        self._guardian = Guardian()
        self._tree = self._guardian.watch(uuid.uuid4().hex)
        basics = {"PATH": os.environ["PATH"], "HOME": str(home), "SHELL": "/bin/bash"}
        self.env = basics | backend.environment(home, server.url) | self._tree.env

    def close(self):
        self._guardian.close()

    @property
    def capabilities(self):
        return catalog.capabilities(self.name, self.settings)

    def call(self, *script, meanwhile=None, **fields):
        """`meanwhile` is a coroutine function that gets the call's task."""

        async def scenario():
            task = asyncio.create_task(self._call(script, **fields))
            try:
                if meanwhile:
                    await meanwhile(task)
                return await task
            except BaseException:
                await self._tree.end()
                raise

        return asyncio.run(scenario())

    def failure(self, *script, **fields):
        with pytest.raises(ProviderError) as caught:
            self.call(*script, **fields)
        return caught.value

    def cancel_when(self, condition, *script, **fields):
        async def cancel(task):
            await until(condition, task)
            task.cancel()

        with pytest.raises(asyncio.CancelledError):
            self.call(*script, meanwhile=cancel, **fields)

    def processes(self):
        """The live processes that were started for this agent's calls."""
        found = psutil.process_iter(["environ"])
        marks = self._tree.env.items()
        return [each for each in found if marks <= (each.info["environ"] or {}).items() and running(each)]

    def kill(self):
        """SIGKILL for all of them. They are stopped first, so that none sees another die."""
        processes = self.processes()
        for end in (psutil.Process.suspend, psutil.Process.kill):
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    end(process)

    def events(self, kind):
        return [event for event in self.emitted if event and event["type"] == kind]

    def sent(self, index=-1):
        """One request to the model, as text."""
        return json.dumps(self.bodies[index], ensure_ascii=False)

    @property
    def bodies(self):
        return [request["body"] for request in self.server.requests]

    @property
    def tokens(self):
        return self.meter.tokens and (self.meter.tokens["input"], self.meter.tokens["output"])

    async def _call(self, script, prompt="Go.", **fields):
        self.server.load(script)
        self.meter, self.emitted = Meter(), []
        where = str(self.cwd), self.env, str(self._sessions)
        request = AgentRequest(self.name, prompt, *where, settings=self.settings, **fields)
        provider = catalog.load(self.name, self.settings)
        if request.schema is None:
            return await provider.call(request, self.meter, self.emitted.append)
        reply, _ = await call_structured(provider, self.capabilities, request, self.meter, self.emitted.append)
        return reply


async def until(condition, task):
    while not condition():
        assert not task.done(), f"the call ended too soon, with {task.exception() or task.result()!r}"
        await asyncio.sleep(0.01)
