"""Over random nested workflows: failing at any node and resuming ends as an undisturbed run does."""

import os
from collections import Counter

import pytest

from tests.support.random_flows import LedgerAgent, ledger, results, to_its_end, write_random_flow

SEEDS = range(int(os.environ.get("WF_TEST_SEEDS", "8")))


def family(run):
    return [run, *(each for index in range(len(run.children)) for each in family(run.child(index)))]


@pytest.mark.parametrize("seed", SEEDS)
def test_failing_anywhere_and_resuming_ends_as_an_undisturbed_run(flows, seed):
    flows.agent = LedgerAgent()
    write_random_flow(flows.dir, seed)
    undisturbed = to_its_end(flows, "run", "flow.yaml")
    assert undisturbed.status == "completed", undisturbed
    expected = results(each.log for each in family(undisturbed))
    keys = [work.key for work in ledger(flows.dir)]
    assert len(set(keys)) == len(keys)
    for victim in keys:
        flows.write("ledger")
        flows.write(f"fail-{victim}")
        assert to_its_end(flows, "run", "flow.yaml").status == "failed", victim
        resumed = to_its_end(flows, "resume", "last")
        assert resumed.result == undisturbed.result, victim
        runs = family(resumed)
        # The children that were given a handler's first, different output remain as history.
        assert not Counter(expected) - Counter(results(each.log for each in runs)), victim
        assert not any(each.events("nodes_dropped") for each in runs), victim
        done = [work.key for work in ledger(flows.dir)]
        # An `all_done` node that ran after the failure is stale, and so is meant to run again.
        had_handlers = any(each.events("node_prior_cache_invalidated") for each in runs)
        once = done[: done.index(victim)] if had_handlers else set(keys) - {victim}
        assert [key for key in once if done.count(key) != 1] == [] and done.count(victim) == 2, victim
