"""Over random nested workflows: failing or editing any node and resuming ends as an undisturbed run does."""

import os
import random
import re
from collections import Counter

import pytest

from tests.support.random_flows import LedgerAgent, ledger, results, to_its_end, write_random_flow

SEEDS = range(int(os.environ.get("WF_TEST_SEEDS", "8")))
# Not the turns of a `loop`, which keeps its earlier iterations when it is edited midway.
NAME_OF_WORK = r'(?:step\.sh |"prompt": ")n\d+'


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


@pytest.mark.parametrize("fails_first", [False, True])
@pytest.mark.parametrize("seed", SEEDS)
def test_editing_anywhere_and_reloading_ends_as_a_new_run_of_the_edited_workflow(flows, seed, fails_first):
    flows.agent, rng = LedgerAgent(), random.Random(seed)
    write_random_flow(flows.dir, seed)
    run = to_its_end(flows, "run", "flow.yaml")
    if fails_first:
        flows.write(f"fail-{rng.choice(ledger(flows.dir)).key}")
        run = to_its_end(flows, "run", "flow.yaml")
    files = {file: file.read_text() for file in sorted(flows.dir.glob("*.yaml"))}
    file, end = rng.choice([(file, each.end()) for file in files for each in re.finditer(NAME_OF_WORK, files[file])])
    file.write_text(f"{files[file][:end]}-edited{files[file][end:]}")
    reloaded = to_its_end(flows, "resume", run.id, "--reload")
    assert reloaded.result == to_its_end(flows, "run", "flow.yaml").result
