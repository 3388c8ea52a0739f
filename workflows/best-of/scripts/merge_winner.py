# /// script
# requires-python = ">=3.9"
# ///
"""Merges the very commit that was verified and judged. If it cannot, the checkout stays as it was. Safe to repeat."""

import os
import sys

from node_io import current_branch, data, git, try_git


def contains(descendant, commit):
    return try_git("merge-base", "--is-ancestor", commit, descendant).returncode == 0


def undo_own_merge(commit):
    """A merge of anything else is the user's."""
    if try_git("rev-parse", "--quiet", "--verify", "MERGE_HEAD").stdout.strip() == commit:
        git("merge", "--abort")


def untracked_in_the_way(winner):
    """Git refuses to overwrite most untracked files, but takes the ignored ones without a word."""
    os.chdir(git("rev-parse", "--show-toplevel"))
    added = git("diff-tree", "-r", "-z", "--name-only", "--diff-filter=A", winner["base"], winner["commit"])
    present = [path for path in added.split("\0") if os.path.isfile(path) or os.path.islink(path)]
    return [path for path in present if not git("--literal-pathspecs", "ls-files", "--", path)]


def main():
    branch, label = data("contest")["branch"], data("vote")["winner"]
    winner = data("patches")["labelled"][label]
    commit = winner["commit"]
    if current_branch() != branch:
        sys.exit(
            f"The merge into {branch} was approved, but the checkout has left it. Switch back, then resume the run."
        )
    if try_git("rev-parse", "--quiet", "--verify", "MERGE_HEAD").returncode == 0:
        sys.exit("A merge is in progress in the checkout. Commit or abort it, then resume the run.")
    if not contains("HEAD", commit):
        if blocking := untracked_in_the_way(winner):
            sys.exit(f"Untracked files are in the way: {', '.join(blocking)}. Move them, then resume the run.")
        options = ("--ff", "--commit", "--no-squash", "--no-edit", "-m", f"Merge patch {label} of best-of")
        merge = try_git("-c", "merge.autoStash=false", "merge", *options, commit)
        if not contains("HEAD", commit):
            undo_own_merge(commit)
            advice = f"Clear the way, or run `git merge {winner['branch']}` yourself. Then resume the run."
            sys.exit(f"{merge.stdout}{merge.stderr}Patch {label} was not merged, and {branch} is unchanged. {advice}")
    print(f"Merged into {branch} as {git('rev-parse', '--short', commit)}.")
    if git("rev-parse", "HEAD^{tree}") != git("rev-parse", f"{commit}^{{tree}}"):
        print(f"{branch} has changed since the candidates started, and verify has not been run on the two together.")


if __name__ == "__main__":
    main()
