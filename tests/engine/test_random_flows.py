"""Over random nested workflows: failing or editing any node and resuming ends as an undisturbed run does.

WF_TEST_CASES sets how many cases of edits and files to play. WF_TEST_FAULTS=1 also shows that they find planted faults.
"""

import os
import random
import re
from collections import Counter

import pytest

from tests.support.planted_faults import FAULTS
from tests.support.random_flows import LedgerAgent, ledger, results, to_its_end, write_random_flow
from tests.support.resume_cases import Case

SEEDS = range(int(os.environ.get("WF_TEST_SEEDS", "8")))
CASES = range(int(os.environ.get("WF_TEST_CASES", "24")))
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


@pytest.mark.parametrize("seed", CASES)
def test_a_resume_repeats_all_that_is_stale_and_nothing_else(tmp_path, seed):
    """After `--reload --rewind`, all is as in a fresh run. Each repeat has a true reason, which a dry run foresaw."""
    Case(tmp_path / "case", seed).play()


@pytest.mark.skipif(not os.environ.get("WF_TEST_FAULTS"), reason="takes minutes; opt in with WF_TEST_FAULTS=1")
@pytest.mark.timeout(1200)
@pytest.mark.parametrize("fault", FAULTS)
def test_the_cases_catch_a_planted_fault(tmp_path, monkeypatch, capfd, fault):
    FAULTS[fault](monkeypatch)
    with pytest.raises(AssertionError) as caught:
        for seed in range(500):
            Case(tmp_path / str(seed), seed).play()
    with capfd.disabled():
        print(f"\n{fault}: caught by case {seed}: {str(caught.value)[:100]}")
    monkeypatch.undo()
    Case(tmp_path / "without the fault", seed).play()
