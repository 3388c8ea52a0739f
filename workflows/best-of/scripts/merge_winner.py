# /// script
# requires-python = ">=3.9"
# ///
"""Merges the very commit that was verified and judged. If it cannot, the checkout stays as it was. Safe to repeat."""

import os
import sys

from inner_repositories import moved_gitlinks
from node_io import current_branch, data, git, git_paths, try_git


def contains(descendant, commit):
    return try_git("merge-base", "--is-ancestor", commit, descendant).returncode == 0


def undo_own_merge(commit):
    """A merge of anything else is the user's."""
    if try_git("rev-parse", "--quiet", "--verify", "MERGE_HEAD").stdout.strip() == commit:
        git("merge", "--abort")


def merged_tree(commit):
    """What the merge would write, conflicts and all. Before git 2.38, the commit has to stand in for it."""
    return try_git("merge-tree", "--write-tree", "HEAD", commit).stdout.partition("\n")[0] or commit


def untracked_in_the_way(commit):
    """Git refuses to overwrite most untracked files, but takes the ignored ones without a word, whole folders too."""
    os.chdir(git("rev-parse", "--show-toplevel"))
    tracked, blocking = set(git_paths("ls-files", "-z")), set()
    for path in git_paths("diff-tree", "-r", "-z", "--name-only", "--diff-filter=AT", "HEAD", merged_tree(commit)):
        if os.path.isdir(path) and not os.path.islink(path):
            # A folder that is itself tracked is a submodule, whose files git does not list.
            if os.listdir(path) if path in tracked else git_paths("ls-files", "--others", "-z", "--", path):
                blocking.add(f"{path}/")
            continue
        # The path itself, or a file where the merge needs one of its folders.
        while path:
            if path not in tracked and (os.path.islink(path) or os.path.isfile(path)):
                blocking.add(path)
            path = os.path.dirname(path)
    return sorted(blocking)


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
        if blocking := untracked_in_the_way(commit):
            sys.exit(f"Untracked files are in the way: {', '.join(blocking)}. Move them, then resume the run.")
        options = ("--ff", "--commit", "--no-squash", "--no-edit", "-m", f"Merge patch {label} of best-of")
        merge = try_git("-c", "merge.autoStash=false", "merge", *options, commit)
        if not contains("HEAD", commit):
            undo_own_merge(commit)
            advice = f"Clear the way, or run `git merge {winner['branch']}` yourself. Then resume the run."
            sys.exit(f"{merge.stdout}{merge.stderr}Patch {label} was not merged, and {branch} is unchanged. {advice}")
    print(f"Merged into {branch} as {git('rev-parse', '--short', commit)}.")
    if moved := moved_gitlinks(winner["base"], commit):
        print(f"Run `git submodule update --init` to get what was verified in {', '.join(moved)}.")
    if git("rev-parse", "HEAD^{tree}") != git("rev-parse", f"{commit}^{{tree}}"):
        print(f"{branch} has changed since the candidates started, and verify has not been run on the two together.")


if __name__ == "__main__":
    main()
