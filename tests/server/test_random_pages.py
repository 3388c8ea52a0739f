"""Over random nested workflows: the page accounts for every node that the log has, in the state that it gives."""

import pytest

from tests.support.in_process import flows
from tests.support.random_flows import LedgerAgent, ledger, to_its_end, write_random_flow
from wf.server.export import run_page
from wf.server.view.library import Library
from wf.server.view.run_view import Choice, RunView

__all__ = ["flows"]
AS_RECORDED = {"waiting": "running", "cancelled": "failed"}


def check_page(flows):
    row = flows.context.find("last")
    boxes = list(RunView(Library(flows.context, row), row, Choice(), is_export=True).exported_boxes())
    page = run_page(flows.context, row)
    assert len({box.key for box in boxes}) == len(boxes) == page.count('class="panel card selected"')
    latest = [box for box in boxes if box.entry and box.run.ledger.states.latest[box.path] is box.entry]
    shown = {box.path: AS_RECORDED.get(box.state, box.state) for box in latest if box.run.row.id == row.id}
    # An item of a single node is drawn as that node.
    recorded = {path: state for path, state in flows.get().states.items() if path in shown or "fan_out" not in path}
    assert shown == recorded
    assert row.status != "completed" or not any(box.is_stale for box in boxes)


@pytest.mark.parametrize("seed", range(4))
def test_a_page_agrees_with_the_log_through_pauses_a_failure_and_a_resume(flows, seed):
    flows.agent = LedgerAgent()
    write_random_flow(flows.dir, seed)
    flows.cli("run", "flow.yaml", code=None)
    check_page(flows)
    to_its_end(flows, "run", "flow.yaml")
    victim = ledger(flows.dir)[-1].key
    flows.write("ledger")
    flows.write(f"fail-{victim}")
    assert to_its_end(flows, "run", "flow.yaml").status == "failed"
    check_page(flows)
    assert to_its_end(flows, "resume", "last").status == "completed"
    check_page(flows)
