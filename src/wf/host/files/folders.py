"""Where a run's files live under WF_HOME. Everything follows from the ids, so any machine can work it out."""

from __future__ import annotations

import hashlib
import os
import re
from typing import TYPE_CHECKING, NamedTuple

from wf.language.places import wf_home

if TYPE_CHECKING:
    from tempfile import TemporaryDirectory

SPILLS = ".wf/node-output-spills/persisted"


def project_key(project_path: str) -> str:
    """A folder name for a project: readable, and unique to its path."""
    digest = hashlib.sha256(os.fsencode(project_path)).hexdigest()
    return f"{folder_name(os.path.basename(project_path))}-{digest[:10]}"


def folder_name(name: str) -> str:
    """As much of a name as is safe in a path and in a git branch."""
    return re.sub(r"[^A-Za-z0-9_-]+", "-", name)[:40].strip("-") or "unnamed"


def worktree_name(workflow: str, run_id: str) -> str:
    return f"{folder_name(workflow)}-{run_id[:8]}"


def sources_folder(home: str) -> str:
    return f"{home}/sources"


def private_folder(prefix: str) -> TemporaryDirectory[str]:
    """For files that wf will trust. Every agent can write in the system's temporary folder."""
    from tempfile import TemporaryDirectory

    for folder in (wf_home(), f"{wf_home()}/tmp"):
        os.makedirs(folder, mode=0o700, exist_ok=True)
    return TemporaryDirectory(prefix=prefix, dir=folder)


def vault_folder(home: str, root_id: str) -> str:
    return f"{home}/vault/{root_id}"


def project_folder(home: str, project: str) -> str:
    return f"{home}/projects/{project}"


class RunFolders(NamedTuple):
    root: str
    """The project's folder."""
    artifacts: str
    transcript: str
    node_logs: str
    """Shared with the run's children: a folder each would double what a small child run takes on disk."""
    checkpoints: str
    """Shared with the run's children too, and made when first needed."""
    vault: str
    """Likewise. It holds what masking took out of the records."""

    @property
    def logs(self) -> str:
        return f"{self.root}/logs"

    @property
    def state(self) -> str:
        return f"{self.root}/state"

    @property
    def sessions(self) -> str:
        return f"{self.root}/sessions"

    @property
    def worktrees(self) -> str:
        return f"{self.root}/worktrees"

    @property
    def spills(self) -> str:
        return f"{self.artifacts}/{SPILLS}"

    def streams(self, attempt_id: str, index: int) -> tuple[str, str]:
        """The stdout and stderr files of an attempt's command number `index`, counted from 1."""
        stem = f"{self.node_logs}/{attempt_id}.{index}"
        return f"{stem}.out", f"{stem}.err"

    def create(self) -> None:
        for folder in (self.artifacts, self.node_logs, self.state):
            if not os.path.isdir(folder):
                os.makedirs(folder, exist_ok=True)


def run_folders(home: str, project: str, run_id: str, root_id: str) -> RunFolders:
    root = project_folder(home, project)
    return RunFolders(
        root,
        artifacts=f"{root}/artifacts/{run_id}",
        transcript=f"{root}/logs/{run_id}.jsonl",
        node_logs=f"{root}/logs/{root_id}",
        checkpoints=f"{root}/checkpoints/{root_id}",
        vault=vault_folder(home, root_id),
    )
