# /// script
# requires-python = ">=3.9"
# ///
"""Gives each patch a label, and writes what the judges will see of it."""

import os
import random
import sys
from pathlib import Path
from string import ascii_uppercase

from blinding import Blinder, quoted
from node_io import data, emit, git

ROOM_FOR_PATCHES = 300_000
"""In characters, shared equally, so that all of them fit in one request."""


def why_out(result):
    if result.get("archon_failed"):
        return f"did not finish: {result['error']}"
    return None if result["changed"] else "changed nothing"


def assign_labels(entries, seed):
    shuffled = random.Random(f"{seed}/labels").sample(entries, len(entries))
    return {ascii_uppercase[index]: entry for index, entry in enumerate(shuffled)}


def diff(entry, *options):
    diff = ("diff-tree", "-r", "-M", "--ignore-submodules=none")
    return git("-c", "core.quotePath=false", *diff, *options, entry["base"], entry["commit"])


def exhibit(label, patch, checks, blind, room):
    """The text for the judges, and whether it holds all of the patch."""
    patch = blind(patch)
    is_whole = len(patch) <= room
    if not is_whole:
        patch = f"{patch[:room]}\n[The patch goes on for {len(patch) - room} more characters, which are not shown.]"
    results = [
        f"FAILED: {blind(check['command'])}\n{quoted(blind(check['error']))}"
        if check["error"]
        else f"passed: {blind(check['command'])}"
        for check in checks
    ]
    lines = [f'<patch label="{label}">', "<diff>", patch, "</diff>", "<verify>", *results, "</verify>", "</patch>"]
    return "\n".join(lines), is_whole


def nothing_to_merge(entries, dropped):
    lines = ["No candidate has a patch that passes verify, so the judges were not asked."]
    lines += [f"- {each['name']} {each['why']}" for each in dropped]
    for entry in entries:
        failed = next(check for check in entry["checks"] if check["error"])
        lines.append(f"- {entry['name']} failed `{failed['command']}`: wf get {entry['run'][:8]}")
    node = os.environ["WF_NODE_PATH"].removesuffix("patches") + "solve"
    return "\n".join([*lines, f"To have them all try again: wf resume {os.environ['WF_RUN_ID'][:8]} --from {node}"])


def main():
    contest = data("contest")
    results = [{**result, **contest["candidates"][index]} for index, result in enumerate(data("results"))]
    entries = [each for each in results if not why_out(each)]
    dropped = [{"name": each["name"], "why": why_out(each)} for each in results if why_out(each)]
    if not any(entry["passed"] for entry in entries):
        sys.exit(nothing_to_merge(entries, dropped))
    blind = Blinder(contest["candidates"] + contest["judges"], entries)
    labelled = assign_labels(entries, contest["seed"])
    for label, entry in labelled.items():
        entry["file"] = str(Path(contest["folder"], f"{label}.patch"))
        diff(entry, "--patch", "--binary", f"--output={entry['file']}")
        entry["size"] = diff(entry, "--shortstat").strip()
        room = ROOM_FOR_PATCHES // len(entries)
        entry["exhibit"], entry["shown_whole"] = exhibit(label, diff(entry, "--patch"), entry["checks"], blind, room)
    emit({"labelled": labelled, "dropped": dropped})


if __name__ == "__main__":
    main()
