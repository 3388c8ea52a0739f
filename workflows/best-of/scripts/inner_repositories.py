"""Finds work that verify would see and a commit would lack: git records only a pointer to a repository in another."""

import os

from node_io import git, git_paths, try_git

GITLINK = "160000"


def is_repository(path):
    return os.path.lexists(os.path.join(path, ".git"))


def gitlinks():
    return [entry.partition("\t")[2] for entry in git_paths("ls-files", "--stage", "-z") if entry.startswith(GITLINK)]


def moved_gitlinks(old, new):
    fields = git_paths("diff-tree", "-r", "-z", "--ignore-submodules=none", old, new)
    return [fields[at + 1] for at in range(0, len(fields), 2) if fields[at].split()[1] == GITLINK]


def repositories_without_a_commit():
    """`git add` fails on these."""
    untracked = git_paths("ls-files", "--others", "--exclude-standard", "-z")
    inner = [path.removesuffix("/") for path in untracked if path.endswith("/")]
    return [path for path in inner if try_git("-C", path, "rev-parse", "--verify", "HEAD").returncode]


def registered_in(tree):
    listing = try_git("config", "-z", f"--blob={tree}:.gitmodules", "--get-regexp", r"^submodule\..*\.path$").stdout
    return {entry.partition("\n")[2] for entry in listing.split("\0")}


def is_dirty(path):
    if not is_repository(path):
        return os.path.isdir(path) and bool(os.listdir(path))
    # Edits always count. Untracked files, such as a build's, do unless the submodule's `ignore` says otherwise.
    edits = git("-C", path, "status", "--porcelain", "--untracked-files=no", "--ignore-submodules=untracked")
    fields = git("--literal-pathspecs", "status", "--porcelain=v2", "--untracked-files=normal", "--", path).splitlines()
    return bool(edits) or any(line.startswith("1 ") and line.split()[2].endswith("U") for line in fields)


def has_unpushed_commits(path):
    """A worktree has its own copy of each submodule, from which the user's checkout cannot fetch."""
    return is_repository(path) and bool(git("-C", path, "rev-list", "-1", "HEAD", "--not", "--remotes", "--tags"))


def not_a_submodule(path):
    return f"{path} is a git repository of its own and not a submodule, so a patch cannot hold its files."


def work_left_out(base, tree):
    """A sentence for each place. `tree` is what the index holds."""
    moved, registered = moved_gitlinks(base, tree), registered_in(tree)
    problems = []
    for path in gitlinks():
        if path in moved and path not in registered:
            problems.append(not_a_submodule(path))
        elif is_dirty(path):
            problems.append(f"The submodule {path} has uncommitted changes, which a patch cannot hold.")
        elif path in moved and has_unpushed_commits(path):
            problems.append(f"The submodule {path} has commits that were not pushed, which a patch cannot hold.")
    return problems
