"""`concurrency.providers`, and the time in a queue, which counts against neither `max_duration` nor `timeout`."""

import asyncio
import threading
import time

import pytest

from tests.support.project import eventually
from wf.runs.start import Request, compile_request, start_run
from wf.store.queues import Place

CAPPED = "concurrency: {providers: {priced: %d}}"


@pytest.fixture
def hours_pass(monkeypatch):
    """Running time is read from the system's clock, and not from the run's `Clock`."""
    real_ns, skipped = time.time_ns, []
    monkeypatch.setattr(time, "time_ns", lambda: real_ns() + sum(skipped) * 3600 * 10**9)
    monkeypatch.setattr(time, "time", lambda: time.time_ns() / 10**9)
    return skipped.append


def occupy(flows, name, meanwhile):
    """Another run has the one slot, until something has queued for it and `meanwhile` has been called."""
    flows.save("other.yaml", "- {id: a, bash: ls}")
    other = start_run(flows.context, compile_request(flows.context, "other.yaml", Request()), Request())
    queues, place = flows.context.store.queues, Place(name, other.id, other.id, 0)
    queues.join(place)
    queues.take(place, 1, lambda *_: True)

    def leave():
        try:
            eventually(queues.waiting)
            meanwhile()
        finally:
            queues.leave(place)

    threading.Thread(target=leave, daemon=True).start()


def test_a_providers_limit_holds_across_child_runs(flows):
    flows.write(".wf/config.yaml", CAPPED % 2)
    flows.save("child.yaml", "- {id: b, prompt: Go}")
    at_work, seen, call = set(), [], flows.agent.call

    async def counted(request, meter, emit):
        at_work.add(id(meter))
        seen.append(len(at_work))
        while len(seen) < 2:
            await asyncio.sleep(0.01)
        try:
            return await call(request, meter, emit)
        finally:
            at_work.remove(id(meter))

    flows.agent.call, flows.agent.script = counted, [{"sleep": 0.2, "fail": "auth"}, {"sleep": 0.2}]
    flows.run("- {id: a, workflow: child, fan_out: {items: '[1, 2, 3, 4]', as: n, max_parallel: 4}}")
    assert (len(seen), max(seen)) == (4, 2)
    assert flows.context.store.database.query("SELECT * FROM slots") == []


@pytest.mark.parametrize("queue", ["resource staging", "provider priced"])
@pytest.mark.parametrize("first", ["prompt: Go", "workflow: child"])
def test_a_queue_is_not_running_time_even_after_a_resume(flows, hours_pass, queue, first):
    flows.write(".wf/config.yaml", CAPPED % 1)
    flows.save("child.yaml", "resource: staging\nnodes: [{id: b, prompt: Go}]")
    occupy(flows, queue, lambda: hours_pass(1))
    run = flows.run(f"""
        {"resource: staging" if first == "prompt: Go" else ""}
        budget: {{max_duration: 30m}}
        nodes: [{{id: a, {first}}}, {{id: b, depends_on: [a], bash: touch ran; test -e mended}}]
    """)
    flows.write("mended")
    assert (flows.has("ran"), run.resume().status) == (True, "completed")


def test_a_queue_is_running_time_while_another_node_works(flows, hours_pass):
    def meanwhile():
        eventually(lambda: flows.has("working"))
        hours_pass(1)
        flows.write("go")

    flows.write(".wf/config.yaml", CAPPED % 1)
    occupy(flows, "provider priced", meanwhile)
    run = flows.run("""
        budget: {max_duration: 30m}
        nodes:
        - {id: a, prompt: Go}
        - {id: b, timeout: 9h, bash: touch working; until test -e go; do sleep .02; done}
        - {id: c, depends_on: [a, b], bash: ls}
    """)
    assert "max_duration" in run.metadata["error"]


def test_an_agents_timeout_stands_still_in_the_queue_and_holds_after_it(flows):
    flows.write(".wf/config.yaml", CAPPED % 1)
    occupy(flows, "provider priced", lambda: time.sleep(1.1))
    flows.agent.script = [{"sleep": 60}]
    run = flows.run("- {id: a, prompt: Go, timeout: 1s}")
    errors = [row["error"] for row in run.events("node_failed")]
    assert (errors, len(flows.agent.prompts)) == (["Timed out after 1 s."], 2)
