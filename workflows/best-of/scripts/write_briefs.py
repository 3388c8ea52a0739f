# /// script
# requires-python = ">=3.9"
# ///
"""What each judge who has yet to vote in this round is shown."""

import hashlib
import json
import random
from itertools import chain, cycle, islice, permutations
from pathlib import Path

from blinding import Blinder, quoted
from node_io import data, emit

RECONSIDER = (
    "The judges' first choices differed in the last round. Their ballots follow. Check each claim against the patches. "
    "Change your ranking if someone saw what you missed, and keep it if not: agreeing is not the aim."
)


def orders(labels, judges, seed):
    """Rotations come first, so that the patches take turns in first place. An order repeats only once all are used."""
    first = random.Random(f"{seed}/order").sample(sorted(labels), len(labels))
    rotations = [tuple(first[start:] + first[:start]) for start in range(len(first))]
    others = (order for order in permutations(first) if order not in rotations)
    return list(islice(cycle(chain(rotations, others)), judges))


def debate(ballots, reader, blind):
    parts = [RECONSIDER]
    for ballot in ballots:
        who = "you" if ballot["judge"] == reader else f"judge {ballot['judge']}"
        opening = f'<ballot by="{who}" ranking="{", ".join(ballot["ranking"])}">'
        parts.append(f"{opening}\n{quoted(blind(ballot['reasons']))}\n</ballot>")
    return parts


def main():
    contest, patches, previous = data("contest"), data("patches")["labelled"], data("previous")
    blind = Blinder(contest["candidates"] + contest["judges"])
    seats = []
    for index, order in enumerate(orders(patches, len(contest["judges"]), contest["seed"])):
        parts = [f"<task>\n{blind(contest['task'])}\n</task>", *(patches[label]["exhibit"] for label in order)]
        parts += debate(previous["ballots"], index + 1, blind) if previous else []
        seats.append({**contest["judges"][index], "judge": index + 1, "labels": order, "brief": "\n\n".join(parts)})
    number = previous["round"] + 1 if previous else 1
    # Named after the briefs, so that a saved ballot never counts for patches that its judge did not see.
    box = Path(contest["folder"], f"round-{number}-{hashlib.sha256(json.dumps(seats).encode()).hexdigest()[:8]}.json")
    saved = json.loads(box.read_text()) if box.exists() else {"ballots": [], "failed_counts": 0}
    voted = {ballot["judge"] for ballot in saved["ballots"]}
    emit({"round": number, "box": str(box), **saved, "seats": [seat for seat in seats if seat["judge"] not in voted]})


if __name__ == "__main__":
    main()
