# /// script
# requires-python = ">=3.9"
# ///
"""The one text that says who wrote which patch."""

import sys
from pathlib import Path

from node_io import data, text


def table(rows):
    widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))]
    return ["    " + "  ".join(cell.ljust(widths[at]) for at, cell in enumerate(row)).rstrip() for row in rows]


def report(contest, patches, vote, merged):
    labelled = patches["labelled"]
    scores = {row["label"]: ("passed", str(row["votes"]), str(row["points"])) for row in vote["standings"]}
    scores |= {label: ("failed", "-", "-") for label in labelled if label not in scores}
    rows = [(label, labelled[label]["name"], *score, labelled[label]["branch"]) for label, score in scores.items()]
    lines = [
        f"Patch {vote['winner']}, by {labelled[vote['winner']]['name']}, {vote['how']}.",
        merged or "It was rejected at the gate, and nothing was merged.",
        "",
        *table([("Patch", "Author", "Verify", "Votes", "Points", "Branch"), *rows]),
        "",
        *(f"- {each['name']} {each['why']}" for each in patches["dropped"]),
    ]
    rankings = {ballot["judge"]: "ranked " + ", ".join(ballot["ranking"]) for ballot in vote["ballots"]}
    for number, judge in enumerate(contest["judges"], 1):
        lines.append(f"- Judge {number}, {judge['name']}, {rankings.get(number, 'gave no usable answer')}")
    lines.append(f"- Rounds of voting: {vote['round']}. Seed: {contest['seed']}")
    return "\n".join(lines) + "\n"


def main():
    contest = data("contest")
    written = report(contest, data("patches"), data("vote"), text("merged")).encode()
    Path(contest["folder"], "report.md").write_bytes(written)
    sys.stdout.buffer.write(written)


if __name__ == "__main__":
    main()
