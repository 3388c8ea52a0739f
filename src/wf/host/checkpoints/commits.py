"""Git's side of a checkout's state, and putting it back: HEAD, the branch, the index and any merge in progress."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from wf.errors import RefusedError
from wf.host.checkpoints.file_reader import notes_folder
from wf.host.checkpoints.git_view import read_index
from wf.host.checkpoints.object_store import GITLINK, Entry, ObjectStore, lines
from wf.host.files.writing import write_atomically
from wf.host.git.commands import ask_git, commit_of, git, git_folders, read_line, registered_worktrees
from wf.host.git.locks import clear_ref_locks, crashed_in, draft_index, repository_lock
from wf.records.file_changes import State

INTENDED = "intended"
"""In a state's `index` tree, the folder beside those of the stages 0 to 3, for what `--intent-to-add` added."""

_OPERATION_FILES = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD")
_OPERATION_FOLDERS = ("rebase-merge", "rebase-apply", "sequencer")
_DETACHED = "HEAD"  # No branch can have this name.


def operation_in_progress(git_folder: str) -> dict[str, str]:
    present = [name for name in (*_OPERATION_FILES, *_OPERATION_FOLDERS) if os.access(f"{git_folder}/{name}", os.F_OK)]
    return {name: read_line(f"{git_folder}/{name}") for name in present}


def note_branch(store: str, root: str, branch: str | None) -> None:
    """A state does not say which worktree it is of, so the store remembers the branches that each has been on."""
    if (branch or _DETACHED) not in _branches_of(store, root):
        os.makedirs(notes_folder(store, root), exist_ok=True)
        with open(f"{notes_folder(store, root)}/branches", "ab") as file:
            file.write(os.fsencode(f"{branch or _DETACHED}\n"))


def require_commits(root: str, objects: ObjectStore, wanted: State, current: State) -> None:
    if wanted["head"] and commit_of(root, wanted["head"]) is None:
        raise RefusedError("not_restorable", f"cannot restore commit {wanted['head'][:12]}: git has pruned it")
    staged = _blobs(objects.differences([(current["index"], wanted["index"])])[0])
    if pruned := objects.missing(staged):
        path = staged[pruned[0]]
        raise RefusedError("not_restorable", f"cannot restore the index: git has pruned the staged content of {path}")


@contextmanager
def restoring_commits(root: str, store: str, objects: ObjectStore, wanted: State, current: State) -> Iterator[None]:
    """The files are to be restored inside it."""
    stages = objects.listing(wanted["index"])
    changes = objects.differences([(current["index"], wanted["index"])])[0]
    branch = _own_branch(root, store, wanted["branch"], current["branch"])
    with repository_lock(root):
        if crashed_in(root):
            clear_ref_locks(root, branch or _DETACHED)
        with draft_index(root) as env:
            _hand_over(root, objects, list(_blobs(changes)))
            _set_entries(root, {key.partition("/")[2] for key in changes}, stages, "0" * len(objects.empty_tree), env)
            if (branch, wanted["head"]) != (current["branch"], current["head"]):
                _move_head(root, branch, wanted["head"])
            _set_operation(git_folders(root)[0], wanted.get("operation", {}))
    yield
    # Git can only intend to add a file that exists.
    intended = [key.partition("/")[2] for key in stages if key.startswith(f"{INTENDED}/")]
    if intended := [path for path in intended if os.path.lexists(f"{root}/{path}")]:
        with repository_lock(root), draft_index(root) as env:
            options = ("--intent-to-add", "--force", "--sparse", "--pathspec-from-file=-", "--pathspec-file-nul")
            git(root, "--literal-pathspecs", "add", *options, stdin=os.fsencode("\0".join(intended)), env=env)


def _own_branch(root: str, store: str, named: str | None, current: str | None) -> str | None:
    """The branch to move: the one that the state names if this worktree has been on it, else its first."""
    elsewhere = _checked_out_elsewhere(root)
    own = [branch for branch in _branches_of(store, root) if branch not in elsewhere]
    if (named or _DETACHED) in own:
        return named
    branch = own[0] if own else current
    return None if branch == _DETACHED else branch


def _branches_of(store: str, root: str) -> list[str]:
    return list(filter(None, read_line(f"{notes_folder(store, root)}/branches").split("\n")))


def _checked_out_elsewhere(root: str) -> set[str]:
    own, shared = git_folders(root)
    others = {shared, *registered_worktrees(root)} - {own}
    heads = (ask_git(root, f"--git-dir={folder}", "symbolic-ref", "--quiet", "HEAD") for folder in others)
    return {head.removeprefix("refs/heads/") for head in heads if head}


def _blobs(changes: Mapping[str, Entry | None]) -> dict[str, str]:
    """The path of each blob that these changes to an index need."""
    needed = {key: entry for key, entry in changes.items() if entry and entry.mode != GITLINK}
    return {entry.id: key.partition("/")[2] for key, entry in needed.items() if not key.startswith(INTENDED)}


def _hand_over(root: str, objects: ObjectStore, blobs: list[str]) -> None:
    """An index must not depend on the store, which is removed with the run."""
    if ours := objects.sizes(blobs, borrowing=False):
        git(root, "unpack-objects", "-q", stdin=objects.git("pack-objects", "-q", "--stdout", stdin=lines(ours)))


def _set_entries(root: str, paths: set[str], stages: Mapping[str, Entry], no_id: str, env: dict[str, str]) -> None:
    """Only of these paths, so that the others keep their marks and what git knows of their times."""
    skipped = [path for path in read_index(root, env).skipped & paths if f"0/{path}" in stages]
    records = [f"0 {no_id}\t{path}\0" for path in paths]
    for path in paths:
        records += [f"{e.mode} {e.id} {stage}\t{path}\0" for stage in "0123" if (e := stages.get(f"{stage}/{path}"))]
    update = ("-c", "index.sparse=false", "update-index", "--force-write-index", "-z")
    git(root, *update, "--index-info", stdin=os.fsencode("".join(records)), env=env)
    if skipped:
        git(root, *update, "--skip-worktree", "--stdin", stdin=os.fsencode("\0".join(skipped)), env=env)


def _move_head(root: str, branch: str | None, commit: str | None) -> None:
    reason = ("-m", "wf: restore a checkpoint")
    if branch is None and commit:
        git(root, "update-ref", *reason, "--no-deref", "HEAD", commit)
    elif branch is not None:
        ref = f"refs/heads/{branch}"
        git(root, "update-ref", *reason, *((ref, commit) if commit else ("-d", ref)))
        git(root, "symbolic-ref", *reason, "HEAD", ref)


def _set_operation(git_folder: str, wanted: Mapping[str, str]) -> None:
    """Left behind, a merge would give the next commit a second parent, and a rebase would refuse the next."""
    for name in operation_in_progress(git_folder).keys() - wanted.keys():
        if name in _OPERATION_FOLDERS:
            shutil.rmtree(f"{git_folder}/{name}")
        for file in (name, "MERGE_MSG", "MERGE_MODE"):
            with suppress(FileNotFoundError):
                os.unlink(f"{git_folder}/{file}")
    for name in wanted.keys() & _OPERATION_FILES:
        write_atomically(f"{git_folder}/{name}", [f"{wanted[name]}\n".encode()])
