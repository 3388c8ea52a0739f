"""Scripts that make the scripted model behave like an agent, and the means to step in while a run is driven."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from tests.support.project import eventually
from wf.language.places import find_places
from wf.runs.context import Context

AGENT = "provider: anthropic\nnodes: [{id: a, prompt: Work.}]"
MARKS = [f"echo {number} >> marks" for number in range(4)]
WAITS = "touch in; until test -e go; do sleep .02; done"
HELD = [MARKS[0], WAITS, MARKS[1]]
DONE = {"text": "Done"}
UNAUDITED = {"meter": {"tokens": {"input": 1, "output": 1}}}
"""For the priced provider beside the scripted model, whose tokens the audit of a run's total does not know."""


def shell(command):
    return {"tool": "Bash", "input": {"command": command}}


def said(request):
    """A recorded request's conversation, as text."""
    return json.dumps(request["body"]["messages"])


def worker(commands, answer="Done"):
    """Runs these commands in turn. It knows how far it has got only from its conversation."""

    def step(body):
        done = json.dumps(body["messages"]).count('"type": "tool_result"')
        return (shell(commands[done]) if done < len(commands) else {"text": answer}) | {"repeat": True}

    return step


@contextmanager
def meanwhile(flows, act, once="in"):
    """Once that file exists, call `act(context, row)` from another thread. The file `go` then releases the run."""

    def step_in():
        try:
            eventually(lambda: flows.has(once))
            with closing(Context(find_places(str(flows.dir)))) as context:
                act(context, context.find("last"))
        finally:
            flows.write("go")

    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(step_in)
        yield
        done.result()
