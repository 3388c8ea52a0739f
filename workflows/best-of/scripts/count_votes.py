# /// script
# requires-python = ">=3.9"
# ///
"""Counts one round: by first choices, then Borda points, then label. A patch that failed verify is struck out."""

import json
import sys
from pathlib import Path

from blinding import Blinder, quoted
from node_io import data, emit


def standings(rankings, eligible):
    """The eligible patches, the winner first."""
    rankings = [[label for label in ranking if label in eligible] for ranking in rankings]
    rows = [
        {
            "label": label,
            "votes": sum(ranking[0] == label for ranking in rankings),
            "points": sum(len(ranking) - 1 - ranking.index(label) for ranking in rankings),
        }
        for label in eligible
    ]
    return sorted(rows, key=lambda row: (-row["votes"], -row["points"], row["label"]))


def how_it_won(rows, voters):
    winner = rows[0]
    if len(rows) == 1:
        return "is the only one that passed verify"
    share = f"the first choice of {winner['votes']} of {voters} judges"
    if winner["votes"] > rows[1]["votes"]:
        return f"won as {share}"
    return f"was {share}, and won the tie {'on points' if winner['points'] > rows[1]['points'] else 'by label alone'}"


def question(vote, contest, patches, dropped):
    """For the person at the gate, who is not told the authors either."""
    blind, winner = Blinder(contest["candidates"] + contest["judges"]), patches[vote["winner"]]
    lines = [f"Patch {vote['winner']} {vote['how']}.", ""]
    for ballot in vote["ballots"]:
        lines += [f"Judge {ballot['judge']}: {', '.join(ballot['ranking'])}", quoted(blind(ballot["reasons"])), ""]
    if failed := [label for label in patches if not patches[label]["passed"]]:
        lines.append(f"Failed verify, and could not win: {', '.join(failed)}.")
    if dropped:
        lines.append(
            f"Candidates who dropped out, and were not judged: {len(dropped)} of {len(contest['candidates'])}."
        )
        lines += [quoted(blind(f"One {each['why']}")) for each in dropped]
    if absent := len(contest["judges"]) - len(vote["ballots"]):
        lines.append(f"Judges who gave no usable answer: {absent}.")
    if not winner["shown_whole"]:
        lines.append("The patch is so long that the judges saw only its beginning.")
    lines.append(f"Patch {vote['winner']} passed verify ({winner['size']}): {winner['file']}")
    return "\n".join([*lines, f"Merge it into {contest['branch']}?"])


def save_for_resume(briefs, ballots):
    """`failed_counts` changes the next briefs even if nobody answered, and so has the judges asked again."""
    draft = Path(briefs["box"] + ".part")
    draft.write_text(json.dumps({"ballots": ballots, "failed_counts": briefs["failed_counts"] + 1}))
    draft.replace(briefs["box"])


def main():
    contest, patches, briefs = data("contest"), data("patches")["labelled"], data("briefs")
    ballots, absent = list(briefs["ballots"]), []
    for index, answer in enumerate(data("ballots")):
        judge = briefs["seats"][index]["judge"]
        if answer.get("archon_failed"):
            absent.append(f"- Judge {judge}: {answer['error']}")
        else:
            ballots.append({"judge": judge, "ranking": answer["ranking"], "reasons": answer["reasons"]})
    ballots.sort(key=lambda ballot: ballot["judge"])
    if 2 * len(ballots) <= len(contest["judges"]):
        save_for_resume(briefs, ballots)
        tally = f"Only {len(ballots)} of {len(contest['judges'])} judges answered, which is no majority."
        sys.exit("\n".join([*absent, f"{tally} Resuming the run asks the others again."]))
    rows = standings([ballot["ranking"] for ballot in ballots], [each for each in patches if patches[each]["passed"]])
    vote = {
        "round": briefs["round"],
        "final": rows[0]["votes"] == len(ballots) or briefs["round"] >= contest["rounds"],
        "winner": rows[0]["label"],
        "how": how_it_won(rows, len(ballots)),
        "standings": rows,
        "ballots": ballots,
    }
    emit({**vote, "question": question(vote, contest, patches, data("patches")["dropped"])})


if __name__ == "__main__":
    main()
