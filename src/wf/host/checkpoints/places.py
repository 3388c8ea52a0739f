"""Checkpoints of a folder: taking them, comparing them, and putting files back as one has them.

A checkpoint is a *state*, whose `files` is the id of a git tree in the run's store. The tree has each file's bytes as
they are on disk, with none of git's conversions.
"""

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from wf.errors import RefusedError, WfError
from wf.host.checkpoints.file_reader import REPOSITORY, UNREADABLE, FileReader, cause_of, files_under, why_unkept
from wf.host.checkpoints.manifest import Observation, not_git, unavailable
from wf.host.checkpoints.object_store import FILE, Entry, ObjectStore, Tree, copy_objects, format_of
from wf.host.files.typed_artifacts import METADATA_SUFFIX, NODES_FOLDER
from wf.records.clock import now
from wf.records.file_changes import State

_ENGINE_FOLDER = ".wf"
_MOST_CAUSES_NAMED = 10


class Sample(NamedTuple):
    state: State | None
    """None outside git, or if the folder could not be read."""
    problem: str | None
    """Why it could not be read."""
    seen: Observation
    sampled_at: str

    def observation(self, artifacts_dir: str, run_id: str, cut_from: str | None) -> dict[str, Any]:
        """The checkout observation of one run's records. Never raises."""
        return self.seen.for_run(self.sampled_at, artifacts_dir, run_id, cut_from)


class Scan(NamedTuple):
    state: State | None
    entries: Mapping[str, Entry]
    seen: Observation = not_git()


class Watched(ABC):
    """A folder that has checkpoints. Its methods block, and one thread at a time may use it."""

    def __init__(self, path: str, store: str) -> None:
        self.path, self.store = path, os.path.abspath(store)

    @property
    def root(self) -> str:
        """The folder that paths are relative to."""
        return self.path

    @abstractmethod
    def unseen(self) -> Sample | None:
        """The sample, if it can be told at once."""

    def sample(self) -> Sample:
        """Never raises."""
        sampled_at = now()
        try:
            scan = self.scan()
        except WfError as error:
            return Sample(None, str(error), unavailable("git_failed"), sampled_at)
        except OSError as error:
            return Sample(None, f"cannot read {self.path}: {error}", unavailable("probe_failed"), sampled_at)
        return Sample(scan.state, None, scan.seen, sampled_at)

    @abstractmethod
    def scan(self) -> Scan:
        """The folder as it is now, stored. Raises WfError or OSError."""

    def changed(self, pairs: Sequence[tuple[State, State]]) -> list[list[str]]:
        """For each pair, the files whose bytes or mode differ."""
        with self._explaining("compare"):
            objects = self._objects(state for pair in pairs for state in pair)
            trees = [(_tree(before, objects), _tree(after, objects)) for before, after in pairs]
            return [sorted(paths) for paths in objects.differences(trees)]

    def appended_to(self, paths: Collection[str], before: State, after: State) -> set[str]:
        """Those of the files that have only gained bytes at their end."""
        with self._explaining("compare"):
            objects = self._objects([before, after])
            old, new = (objects.look_up(dict.fromkeys(paths, _tree(state, objects))) for state in (before, after))
            ids = {
                path: (first.id, last.id)
                for path, first in old.items()
                if first and (last := new[path]) and first.mode == last.mode == FILE
            }
            pruned = set(objects.missing([each for pair in ids.values() for each in pair]))
            ids = {path: pair for path, pair in ids.items() if pruned.isdisjoint(pair)}
            contents = objects.contents([each for pair in ids.values() for each in pair])
            return {path for path, was, now in zip(ids, contents, contents, strict=False) if now.startswith(was)}

    def patch(self, spans: Mapping[str, tuple[State, State]]) -> bytes:
        """For `git apply`: each path from its first state to its second. Lines above it name what was not kept."""
        with self._explaining("compare"):
            objects = self._objects(state for span in spans.values() for state in span)
            old, new = (
                objects.look_up({path: _tree(span[side], objects) for path, span in spans.items()}) for side in (0, 1)
            )
            paths = [path for path in sorted(spans) if old[path] != new[path]]
            left_out = {path: entry for path in paths for entry in (old[path], new[path]) if entry and cause_of(entry)}
            sides = [
                {path: entry for path in paths if path not in left_out and (entry := side[path])} for side in (old, new)
            ]
            _refuse("checkpoint_missing", "cannot show", [cause for side in sides for cause in _pruned(side, objects)])
            trees = [Tree(objects).write(side) for side in sides]
            objects.flush()
            notes = "".join(f"# Not shown: {why_unkept(repr(path), entry)}\n" for path, entry in left_out.items())
            return notes.encode() + objects.git("diff-tree", "--patch", "--binary", "--find-renames", *trees)

    def require_restorable(self, wanted: Mapping[str, State], commits: State | None = None) -> None:
        """Raise RefusedError unless `restore` can do the same here. A path that is already as wanted needs nothing."""
        with self._explaining("restore"):
            self._plan(wanted, commits)

    def restore(self, wanted: Mapping[str, State], commits: State | None = None, save_to: str | None = None) -> None:
        """Put each path as its state has it, and HEAD, the branch and the index as `commits` has them.

        What is overwritten or deleted is first copied under `save_to`. After a kill, the same call finishes the job.
        """
        from wf.host.checkpoints.file_writer import FileWriter

        with self._explaining("restore"):
            objects, targets = self._plan(wanted, commits)
            writer = FileWriter(self.root, save_to, os.path.realpath(self.path))
            with self._restoring_commits(commits):
                # A state says nothing of the files that were ignored then, so those must not be taken for new ones.
                rules = {path: entry for path, entry in targets.items() if os.path.basename(path) == ".gitignore"}
                for batch in filter(None, (rules, targets)):
                    current = self.scan().entries
                    due = {path: entry for path, entry in batch.items() if entry != current.get(path)}
                    for path in (path for path, entry in due.items() if entry is None):
                        writer.delete(path)
                    files = {path: entry for path, entry in due.items() if entry}
                    for path, content in zip(files, objects.contents([e.id for e in files.values()]), strict=False):
                        writer.write(path, files[path].mode, content)

    def _plan(self, wanted: Mapping[str, State], commits: State | None) -> tuple[ObjectStore, dict[str, Entry | None]]:
        from wf.host.checkpoints.file_writer import in_the_way

        scan = self.scan()
        if scan.state is None:
            raise RefusedError("not_a_repository", f"cannot restore files in {self.path}, which is outside git")
        if commits is not None:
            self._require_commits(commits)
        objects = self._objects(wanted.values())
        targets = objects.look_up({path: _tree(state, objects) for path, state in wanted.items() if self._covers(path)})
        due = {path: entry for path, entry in targets.items() if entry != scan.entries.get(path)}
        causes = []
        for path, entry in due.items():
            current = scan.entries.get(path)
            if entry and cause_of(entry):
                causes.append(why_unkept(path, entry))
            elif current and cause_of(current) in (REPOSITORY, UNREADABLE):
                causes.append(why_unkept(path, current))
            elif entry:
                others = [each for each in in_the_way(self.root, path) if each not in targets or targets[each]]
                causes += [f"{other} is in the way of {path}" for other in others[:1]]
        files = {path: entry for path, entry in due.items() if entry and not cause_of(entry)}
        _refuse("not_restorable", "cannot restore", causes + _pruned(files, objects))
        return objects, targets

    def _objects(self, states: Iterable[State]) -> ObjectStore:
        return ObjectStore(
            self.store, format_of(next((state["files"] for state in states if state), "")), self._lender()
        )

    def _lender(self) -> str | None:
        """The object folder that has the blobs which the store leaves out."""
        return None

    def _covers(self, path: str) -> bool:
        return not {"", ".", ".."}.intersection(path.split("/"))

    def _require_commits(self, commits: State) -> None:
        raise RefusedError("not_a_repository", f"{self.path} has no commits to restore")

    @contextmanager
    def _restoring_commits(self, commits: State | None) -> Iterator[None]:
        yield

    @contextmanager
    def _explaining(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise WfError("checkpoint_failed", f"cannot {verb} the files of {self.path}: {error}") from None


class Artifacts(Watched):
    """A run's artifacts, without what the engine itself writes there."""

    def __init__(self, folder: str, store: str) -> None:
        super().__init__(folder, store)
        self._memory: tuple[ObjectStore, FileReader, Tree] | None = None

    def unseen(self) -> Sample | None:
        try:
            with os.scandir(self.path) as children:
                if any(child.name != _ENGINE_FOLDER for child in children):
                    return None
        except FileNotFoundError:
            pass
        except OSError:
            return None
        return Sample({}, None, not_git(), now())

    def scan(self) -> Scan:
        memory, self._memory = self._memory, None  # After a failure it may tell of objects that were never stored.
        if memory is None:
            objects = ObjectStore(self.store, "sha1")
            memory = (objects, FileReader(self.path, self.store, objects), Tree(objects))
        objects, reader, tree = memory
        began = time.time_ns()
        stamps = files_under(self.path, skipped=_ENGINE_FOLDER)
        entries = reader.read({path: stamp for path, stamp in stamps.items() if self._covers(path)}, began)
        files = tree.write(entries)
        objects.flush()
        self._memory = memory
        return Scan({"files": files} if entries else {}, entries)

    def _covers(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        if folder != NODES_FOLDER:
            return super()._covers(path)
        if name.endswith(".md"):
            return not os.path.lexists(f"{self.path}/{path.removesuffix('.md')}{METADATA_SUFFIX}")
        return not name.endswith(METADATA_SUFFIX) and not name.startswith(".draft-")


def copy_store(source: str, target: str) -> None:
    """Give `target` every checkpoint of `source`, by hard links where possible."""
    try:
        copy_objects(source, target)
    except OSError as error:
        raise WfError("checkpoint_failed", f"cannot copy the checkpoints in {source}: {error}") from None


def _tree(state: State, objects: ObjectStore) -> str:
    return str(state.get("files", objects.empty_tree))


def _pruned(files: Mapping[str, Entry], objects: ObjectStore) -> list[str]:
    missing = set(objects.missing({entry.id for entry in files.values()}))
    return [f"git has pruned the content of {path} ({e.id[:12]})" for path, e in files.items() if e.id in missing]


def _refuse(code: str, lead: str, causes: Sequence[str]) -> None:
    if causes:
        more = f"; and {len(causes) - _MOST_CAUSES_NAMED} more" if len(causes) > _MOST_CAUSES_NAMED else ""
        raise RefusedError(code, f"{lead} the files: {'; '.join(causes[:_MOST_CAUSES_NAMED])}{more}")
