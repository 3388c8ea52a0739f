"""Runs as a collector sees them."""

import socket

import pytest

from tests.support.collector import Collector
from tests.support.project import eventually

STEP = "nodes: [{id: a, bash: 'echo ${TRACEPARENT-none}'}]"
RUN = "invoke_workflow flow"


@pytest.fixture
def collector(project):
    with Collector() as made:
        project.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = made.url
        yield made


def warnings(project):
    """Of a run that has to succeed."""
    project.write("flow.yaml", STEP)
    return [line for line in project.wf("run", "flow.yaml").stderr.splitlines() if "spans" in line]


def test_agents_and_tools_have_spans_without_their_content(project, model, collector):
    tool = {"tool": "Bash", "input": {"command": "echo private-argument"}}
    cached = {"cache_read_input_tokens": 500}
    model.script += [tool, {"text": "private-answer", "usage": cached}, tool, {"text": "not yet"}, {"text": "DONE"}]
    run = project.run(
        """
        model: claude-sonnet-5-6
        nodes:
          - {id: ask, prompt: private-prompt}
          - {id: again, depends_on: [ask], loop: {prompt: private-prompt, until: DONE, max_iterations: 3}}
          - {id: fails, depends_on: [again], bash: echo private-error >&2; exit 1}
        """,
        "private-message",
        code=1,
    )
    assert collector.outline() == [
        f"{RUN}!",
        f"{RUN}! > node again",
        f"{RUN}! > node again > invoke_agent again",
        f"{RUN}! > node again > invoke_agent again",
        f"{RUN}! > node again > invoke_agent again > execute_tool Bash",
        f"{RUN}! > node ask",
        f"{RUN}! > node ask > invoke_agent ask",
        f"{RUN}! > node ask > invoke_agent ask > execute_tool Bash",
        f"{RUN}! > node fails!",
    ]
    assert {(span.trace, span.resource["service.name"]) for span in collector.spans} == {
        (run.id.replace("-", ""), "wf")
    }
    call = collector.named("invoke_agent ask")[0].attributes
    assert (call["gen_ai.provider.name"], call["gen_ai.request.model"]) == ("anthropic", "claude-sonnet-5-6")
    assert (call["gen_ai.usage.input_tokens"], call["gen_ai.usage.cache_read.input_tokens"]) == (2500, 500)
    assert call["wf.estimated_cost_usd"] > 0
    assert sum(span.attributes.get("gen_ai.usage.output_tokens", 0) for span in collector.spans) == 500
    assert collector.named("node fails")[0].attributes["error.type"] == "exec_failed"
    assert all(span.start <= span.end for span in collector.spans)
    assert not any(b"private" in request["body"] for request in collector.requests)


def test_a_trace_goes_into_containers_and_children_and_steps(project, collector):
    project.write(".wf/workflows/kid.yaml", STEP)
    run = project.run("""
        nodes:
          - {id: one, workflow: kid}
          - {id: many, workflow: kid, fan_out: {items: [x, y]}}
          - {id: each, bash: 'true', fan_out: {items: [x]}}
          - {id: never, depends_on: [one], when: "$one.output == 'no'", bash: 'true'}
          - id: group
            loop_group: {max_iterations: 1, until_bash: 'true', nodes: [{id: inner, bash: 'true'}]}
    """)
    outline = collector.outline()
    assert outline.count(f"{RUN} > node many > invoke_workflow kid > node a") == 2
    assert f"{RUN} > node one > invoke_workflow kid > node a" in outline
    assert f"{RUN} > node group > node group.inner" in outline
    assert [line.count(" > ") for line in outline if line.startswith(f"{RUN} > node each")] == [1, 2, 3]
    assert collector.named("node never")[0].attributes["wf.node.status"] == "skipped"
    assert run.output("one") in [f"00-{span.trace}-{span.id}-01" for span in collector.named("node a")]
    assert len({span.trace for span in collector.spans}) == 1


def test_a_resume_goes_on_with_the_trace_and_a_fork_has_its_own(project, collector):
    project.write("flow.yaml", "nodes: [{id: a, bash: 'true'}, {id: b, depends_on: [a], bash: test -e $HOME/ok}]")
    project.commit()
    project.wf("run", "flow.yaml", code=1)
    (project.home / "ok").touch()
    project.wf("resume", "last")
    first = f"{RUN}!"
    assert collector.outline() == [
        first,
        f"{first} > {RUN}",
        f"{first} > {RUN} > node b",
        f"{first} > node a",
        f"{first} > node b!",
    ]
    (trace,) = {span.trace for span in collector.spans}
    collector.spans.clear()
    project.wf("fork", "last", "--from", "b")
    assert collector.outline() == [RUN, f"{RUN} > node b"]
    assert trace not in {span.trace for span in collector.spans}


def test_a_span_lasts_through_a_pause_in_a_child(project, collector):
    project.write(".wf/workflows/kid.yaml", "nodes: [{id: ok, approval: {message: Go on}}]")
    run = project.run("nodes: [{id: a, bash: 'true'}, {id: b, depends_on: [a], workflow: kid}]", code=None)
    assert [span.name for span in collector.spans] == ["node a"]
    project.wf("approve", run.id)
    assert collector.outline()[-1] == f"{RUN} > node b > invoke_workflow kid > node ok"
    assert len(collector.spans) == 5
    assert collector.named(RUN)[0].start <= collector.named("node a")[0].start


def test_whoever_takes_over_ends_the_dead_owners_spans(project, collector):
    project.write("flow.yaml", "nodes: [{id: a, bash: 'test -e seen || { echo $TRACEPARENT > seen; sleep 60; }'}]")
    owner = project.start("run", "flow.yaml")
    (seen,) = eventually(lambda: project.words("seen"))
    owner.kill()
    owner.wait()
    project.wf("resume", "last")
    assert collector.outline() == [RUN, f"{RUN} > node a", f"{RUN} > node a!"]
    assert seen.split("-")[2] == collector.named("node a")[0].id


def test_a_call_that_died_with_its_process_keeps_its_tools_and_its_logged_tokens(project, model, collector):
    # A request's tokens are logged before its tools run.
    commands = ("true", "sleep 1; touch seen; sleep 60")
    model.script += [*({"tool": "Bash", "input": {"command": each}} for each in commands), {"text": "done"}]
    project.write("flow.yaml", "nodes: [{id: a, prompt: Work}]")
    owner = project.start("run", "flow.yaml")
    eventually(lambda: project.has("seen"))
    owner.kill()
    owner.wait()
    project.wf("resume", "last")
    assert f"{RUN} > node a! > invoke_agent a! > execute_tool Bash!" in collector.outline()
    assert [span.attributes["gen_ai.usage.output_tokens"] for span in collector.named("invoke_agent a")] == [200, 100]


def test_retries_and_an_overturned_result_show_as_failures(project, collector):
    project.write("flow.yaml", "")
    project.commit()
    flow = """
        nodes:
          - id: a
            bash: test -e seen || { touch seen; exit 1; }
            retry: {max_attempts: 1, delay_ms: 1000, on_error: all}
          - {id: b, depends_on: [a], bash: touch new, mutates_checkout: false}
    """
    project.run(flow, code=1)
    assert [line.removeprefix(f"{RUN}! > ") for line in collector.outline()[1:]] == [
        "node a",
        "node a!",
        "node b",
        "node b > node b!",
    ]


def test_a_run_stays_in_the_trace_that_it_was_started_under(project, collector):
    trace, outer = "ab" * 16, "cd" * 8
    project.env["TRACEPARENT"] = f"00-{trace}-{outer}-01"
    project.write(".wf/workflows/kid.yaml", STEP)
    run = project.run("nodes: [{id: ok, approval: {message: Go on}}, {id: b, depends_on: [ok], workflow: kid}]", code=3)
    del project.env["TRACEPARENT"]
    project.wf("approve", run.id)
    assert {span.trace for span in collector.spans} == {trace}
    assert collector.named(RUN)[0].parent == outer
    assert project.get(run.id).output("b") == f"00-{trace}-{collector.named('node a')[0].id}-01"


@pytest.mark.parametrize("given", ["nonsense", f"00-{'0' * 32}-{'cd' * 8}-01"])
def test_a_malformed_traceparent_is_ignored(project, collector, given):
    project.env["TRACEPARENT"] = given
    run = project.run(STEP)
    assert [(span.trace, span.parent) for span in collector.named(RUN)] == [(run.id.replace("-", ""), "")]


def test_the_standard_variables_hold(project, collector):
    del project.env["OTEL_EXPORTER_OTLP_ENDPOINT"]
    project.env |= {
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{collector.url}/own",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team=blue",
        "OTEL_SERVICE_NAME": "nightly",
    }
    assert warnings(project) == []
    assert {(each["path"], each["headers"]["x-team"]) for each in collector.requests} == {("/own", "blue")}
    assert {span.resource["service.name"] for span in collector.spans} == {"nightly"}


@pytest.mark.parametrize(
    "off", [{"OTEL_EXPORTER_OTLP_ENDPOINT": ""}, {"OTEL_SDK_DISABLED": "True"}, {"OTEL_TRACES_EXPORTER": "none"}]
)
def test_when_it_is_off_nothing_is_imported_or_set(project, collector, off):
    project.env |= {**off, "PYTHONPROFILEIMPORTTIME": "1"}
    project.write("flow.yaml", STEP)
    done = project.wf("run", "flow.yaml")
    assert (done.stdout.strip(), collector.requests) == ("none", [])
    assert "wf.runs.drive" in done.stderr
    assert "opentelemetry" not in done.stderr and "wf.runs.telemetry." not in done.stderr


@pytest.mark.parametrize(("status", "why"), [(401, "answered 401"), (503, "not available"), (None, "slow to answer")])
def test_a_collector_in_trouble_costs_one_line(project, collector, status, why):
    collector.status = status
    # A run that waited for this would outlast the test.
    project.env["OTEL_EXPORTER_OTLP_TIMEOUT"] = "600"
    (line,) = warnings(project)
    assert why in line


def test_a_collector_that_is_away_costs_one_line(project):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        project.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{not_listening.getsockname()[1]}"
        (line,) = warnings(project)
    assert "not available" in line


def test_grpc_is_named(project, collector):
    project.env["OTEL_EXPORTER_OTLP_PROTOCOL"] = "grpc"
    (line,) = warnings(project)
    assert "http/protobuf" in line and not collector.requests


def test_a_missing_extra_costs_one_line(project, collector):
    hiding = project.write("site/sitecustomize.py", "import sys; sys.modules['opentelemetry'] = None")
    project.env["PYTHONPATH"] = str(hiding.parent)
    (line,) = warnings(project)
    assert "pip install" in line and not collector.requests
