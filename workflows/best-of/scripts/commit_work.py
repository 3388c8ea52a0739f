# /// script
# requires-python = ">=3.9"
# ///
"""Turns whatever a candidate did, committed or not, into one commit whose message is the task."""

import os
import sys

from inner_repositories import not_a_submodule, repositories_without_a_commit, work_left_out
from node_io import emit, git, text, try_git

LONGEST_SUBJECT, LONGEST_BODY = 72, 4000


def commit_message(task):
    subject = task.splitlines()[0]
    if len(subject) > LONGEST_SUBJECT:
        subject = subject[: LONGEST_SUBJECT - 3] + "..."
    return subject if subject == task else f"{subject}\n\n{task[:LONGEST_BODY]}"


def main():
    base, branch = text("base"), text("branch")
    if unborn := repositories_without_a_commit():
        sys.exit("\n".join(map(not_a_submodule, unborn)))
    is_sparse = try_git("config", "--type=bool", "core.sparseCheckout").stdout.strip() == "true"
    git("add", "--all", *(["--sparse"] if is_sparse else []))
    tree = git("write-tree")
    if problems := work_left_out(base, tree):
        sys.exit("\n".join(problems))
    changed = tree != git("rev-parse", f"{base}^{{tree}}")
    commit = git("commit-tree", tree, "-p", base, "-m", commit_message(text("task"))) if changed else base
    # The agent may have switched to another branch, which is not ours to move.
    git("update-ref", "-m", "best-of: commit the work", branch, commit)
    git("symbolic-ref", "HEAD", branch)
    emit(
        {
            "changed": changed,
            "base": base,
            "commit": commit,
            "branch": branch.removeprefix("refs/heads/"),
            "worktree": os.getcwd(),
            "run": os.environ["WF_RUN_ID"],
        }
    )


if __name__ == "__main__":
    main()
