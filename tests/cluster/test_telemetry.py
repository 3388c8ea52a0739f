import pytest

from tests.support.collector import Collector
from tests.support.project import eventually

pytestmark = pytest.mark.cluster


def test_one_trace_spans_the_workers(cluster, project):
    project.write("item.yaml", "mutates_checkout: false\nnodes: [{id: work, bash: 'true'}]")
    with Collector() as collector:
        (first,) = cluster.start("one", OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
        run_id = cluster.submit("""
            nodes:
              - {id: all, workflow: item, fan_out: {items: [a, b]}}
              - {id: gate, approval: {message: Sure}, depends_on: [all]}
        """)
        project.wf("wait", run_id, code=3)
        first.stop()
        cluster.start("two", OTEL_EXPORTER_OTLP_ENDPOINT=collector.url)
        project.wf("approve", run_id)
        eventually(lambda: collector.named("invoke_workflow flow"))
    assert [line.removeprefix("invoke_workflow flow") for line in collector.outline()] == [
        "",
        " > node all",
        *[" > node all > invoke_workflow item"] * 2,
        *[" > node all > invoke_workflow item > node work"] * 2,
        " > node gate",
    ]
    assert {span.trace for span in collector.spans} == {run_id.replace("-", "")}
