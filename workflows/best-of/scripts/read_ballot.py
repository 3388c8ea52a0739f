# /// script
# requires-python = ">=3.9"
# ///
"""Reads a judge's reply. The problem with an unusable one is put to the judge when it is asked again."""

import re

from node_io import data, emit, text

LONGEST_REASONS = 3000
_RANKING = re.compile(r"^[^\w\n]*ranking[*_ ]*:(.*)$", re.IGNORECASE | re.MULTILINE)


def read_ballot(reply, labels):
    found = list(_RANKING.finditer(reply))
    if not found:
        return unusable("it had no RANKING line", labels)
    last = found[-1]
    ranking = [word for word in re.findall(r"[A-Z0-9]+|[=<]", last[1].upper()) if word != "PATCH"]
    if ranking[::2] == [str(place + 1) for place in range(len(labels))]:
        ranking = ranking[1::2]
    reasons = (reply[: last.start()] + reply[last.end() :]).strip()
    if sorted(ranking) != sorted(labels):
        return unusable("its RANKING line did not name each label exactly once, with no ties", labels)
    if not re.search(r"\w", reasons):
        return unusable("it gave no reasons", labels)
    return {"ranking": ranking, "reasons": reasons[:LONGEST_REASONS], "problem": ""}


def unusable(why, labels):
    return {"problem": f"Your last reply could not be counted: {why}. The labels are {', '.join(labels)}."}


if __name__ == "__main__":
    emit(read_ballot(text("reply"), data("labels")))
