"""Kills wf with SIGKILL in random nested workflows, continues each run, and compares it with an undisturbed one.

A kill comes at a random instant, just before or just after a commit, or in the middle of a rewind. The only processes
that this program signals are the runners that it started. The folder of a trial that went wrong is kept.
"""

import argparse
import itertools
import random
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))  # The workflows are those of the property tests.

from campaign import runner, verdict
from campaign.rewinding import try_rewinds
from campaign.trial import Snapshot, Trial

MOST_KILLS_A_RUN = 8
MOST_COMMANDS_A_RUN = 500
SHARE_IN_REWINDS = 0.1


def random_kill(rng: random.Random, transactions: int) -> runner.Kill:
    """Somewhere in the next `transactions`, which take about 10 ms each."""
    when = rng.choice(["instant", "before", "after"])
    return runner.Kill(when, rng.uniform(0, transactions / 100) if when == "instant" else rng.randint(1, transactions))


def drive(trial: Trial, rng: random.Random, kills: int, size: int, tally: Counter[str]) -> list[Snapshot]:
    """Returns how the run stood after each kill. `size` spreads the kills over the whole of a run."""
    after_kills: list[Snapshot] = []
    now = trial.snapshot()
    for _ in range(MOST_COMMANDS_A_RUN):
        if (command := trial.next_command(now)) is None:
            trial.await_no_process()
            return after_kills
        kill = random_kill(rng, 4 + size // 12) if len(after_kills) < kills else None
        was_killed = runner.run(trial.folder, command, kill)
        now = trial.snapshot()
        if was_killed and kill:
            tally[kill.when] += 1
            after_kills.append(now)
        # Half of the takeovers race the guardian, and the other half leave the sweeping to it alone.
        if not was_killed or rng.random() < 0.5:
            trial.await_no_process()
    raise AssertionError("the run does not come to an end")


def try_workflow(folder: Path, seed: int, kills: int, tally: Counter[str], kinds: Counter[str]) -> list[str]:
    rng = random.Random(seed)
    undisturbed, trial = Trial(folder / "undisturbed", seed), Trial(folder / "killed", seed)
    try:
        drive(undisturbed, rng, 0, 0, tally)
        size = sum(map(len, undisturbed.snapshot().logs.values()))
        after_kills = drive(trial, rng, kills, size, tally)
    except AssertionError as error:
        return [str(error)]
    for event in itertools.chain(*trial.snapshot().logs.values()):
        if event["event_type"] == "node_failed" and event["data"]["failure_kind"] == "transient":
            kinds[event["data"]["node"]["kind"]] += 1
    return list(verdict.faults(trial, after_kills, undisturbed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000, help="how many (%(default)s)")
    parser.add_argument("--seed", type=int, default=1, help="of the first workflow; the others follow (%(default)s)")
    arguments = parser.parse_args()
    tally: Counter[str] = Counter()
    kinds: Counter[str] = Counter()
    began, workflows, wrong = time.monotonic(), 0, 0
    while tally.total() < arguments.kills and wrong < 10:
        seed, folder = arguments.seed + workflows, Path(tempfile.mkdtemp(prefix="wf-campaign-")).resolve()
        kills = min(MOST_KILLS_A_RUN, arguments.kills - tally.total())
        if tally["rewind"] < SHARE_IN_REWINDS * tally.total():
            faults = try_rewinds(folder, seed, kills, tally)
        else:
            faults = try_workflow(folder, seed, kills, tally, kinds)
        workflows, wrong = workflows + 1, wrong + bool(faults)
        print(f"seed {seed}: {tally.total()} kills so far", *faults, sep="\n  ", file=sys.stderr, flush=True)
        if faults:
            print(f"  kept: {folder}", file=sys.stderr, flush=True)
        else:
            shutil.rmtree(folder)
    print(f"{tally.total()} kills in {workflows} workflows, {time.monotonic() - began:.0f} s: {wrong} went wrong")
    print(f"{tally['instant']} at a random instant, {tally['before']} before a commit, {tally['after']} after one")
    print(f"{tally['rewind']} in a rewind")
    print("Attempts cut short:", ", ".join(f"{count} {kind}" for kind, count in kinds.most_common()))
    sys.exit(1 if wrong else 0)


if __name__ == "__main__":
    main()
