"""Turns a snapshot into a checkout, or into the tree that committing all of it would give. Everything here blocks."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection, Sequence

from wf.host.checkpoints.checkout import Checkout
from wf.host.checkpoints.commits import note_branch
from wf.host.checkpoints.file_reader import REPOSITORY, cause_of, notes_folder
from wf.host.checkpoints.file_writer import FileWriter
from wf.host.checkpoints.object_store import GITLINK, Entry
from wf.host.checkpoints.transfer import Depot
from wf.host.files.blobs import Blobs
from wf.host.files.folders import private_folder
from wf.host.git import remotes
from wf.host.git.branches import HEADS
from wf.host.git.commands import git
from wf.records.file_changes import CHECKOUT, FileHistory, State
from wf.runs.remote.files import fetch_all
from wf.runs.remote.snapshots import Snapshot, commits_of

# The content of an LFS file that the run itself added is in the checkpoint, and on no server.
_READ_TREE = ("-c", "lfs.skipDownloadErrors=true", "read-tree", "--reset")


def check_out(
    blobs: Blobs, store: str, mirror: str, remote: remotes.Remote, root: str, snapshot: Snapshot, past: Sequence[State]
) -> Depot:
    """A new checkout in place of whatever was at `root`, which can be rewound to the `past` states."""
    remotes.clone(mirror, remote, root)
    root, state = os.path.realpath(root), snapshot.state
    shutil.rmtree(notes_folder(store, root), ignore_errors=True)
    for branch in dict.fromkeys(each["branch"] for each in past):
        note_branch(store, root, branch)
    depot = snapshot.depot(blobs, store, root)
    depot.hand_over([*snapshot.for_git, *(each for one in past for each in commits_of(one))], [snapshot.anchor.commit])
    _set_head(root, state)
    git(root, *_READ_TREE, "-u", snapshot.checked_out)
    if snapshot.converted is None:
        put_back(depot, snapshot, state)
    else:
        _put_files(depot, snapshot, state, depot.changes(snapshot.converted, snapshot.files).keys(), None)
        git(root, *_READ_TREE, snapshot.staged)
    return depot


def past_states(history: FileHistory) -> list[State]:
    """Those that a rewind may put the checkout back to."""
    return [each.span[0] for each in history.changes if each.place == CHECKOUT and each.is_recorded]


def put_back(depot: Depot, snapshot: Snapshot, state: State) -> None:
    """Make the checkout as a state of it has it. Ignored files stay, and so does all inside a submodule."""
    scan = Checkout(depot.repository, depot.store).scan()
    assert scan.state is not None
    changed = depot.changes(scan.state["files"], state["files"])
    _put_files(depot, snapshot, state, [p for p in changed if cause_of(scan.entries.get(p)) != REPOSITORY], state)


def as_committed(depot: Depot, snapshot: Snapshot) -> str:
    """The tree of `git add --all`, with the line ends and filters of the depot's repository."""
    changes = depot.changes(snapshot.checked_out, snapshot.files)
    kept = {path: entry for path, entry in changes.items() if entry and entry.mode != GITLINK}
    noted = {path: note for path, note in snapshot.unkept.items() if path in changes}
    large = {path: note["content"] for path, note in noted.items() if "content" in note}
    others: dict[str, Entry | None] = {path: None for path, entry in changes.items() if entry is None}
    # A repository with no commit gets one that does not exist, so that a merge refuses it like any other stray.
    others |= {p: Entry(GITLINK, noted[p]["commit"] or snapshot.files) for p in noted.keys() - large.keys()}
    with private_folder("files-") as folder:
        writer, contents = FileWriter(folder, None, folder), depot.objects.contents([e.id for e in kept.values()])
        for (path, entry), content in zip(kept.items(), contents, strict=False):
            writer.write(path, entry.mode, content)
        fetch_all(depot.blobs, folder, large)
        return depot.with_added(depot.with_changes(snapshot.checked_out, others), folder, [*kept, *large])


def _set_head(root: str, state: State) -> None:
    if state["branch"] is None:
        git(root, "update-ref", "--no-deref", "HEAD", state["head"])
    else:
        ref = HEADS + state["branch"]
        git(root, "update-ref", *((ref, state["head"]) if state["head"] else ("-d", ref)))
        git(root, "symbolic-ref", "HEAD", ref)


def _put_files(depot: Depot, snapshot: Snapshot, state: State, paths: Collection[str], commits: State | None) -> None:
    root, entries = depot.repository, depot.objects.look_up(dict.fromkeys(paths, str(state["files"])))
    kept = {path: state for path, entry in entries.items() if not cause_of(entry)}
    if kept or commits:
        Checkout(root, depot.store).restore(kept, commits)
    large = {path: note for path, note in snapshot.unkept.items() if path in entries and "content" in note}
    for path, note in large.items():
        FileWriter(root, None, root).write(path, "", b"")  # Clears the way, and never through a link.
        fetch_all(depot.blobs, root, {path: note["content"]})
        os.utime(f"{root}/{path}", ns=(int(note["modified"]),) * 2)  # A checkpoint knows it by its size and time.
