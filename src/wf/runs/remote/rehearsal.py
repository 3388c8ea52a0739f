"""Brings to this machine what it takes to work out, with no worker, how a remote run would go on."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from wf.engine.base.launch import Launch
from wf.engine.context.run import Run
from wf.host.files.blobs import Blobs
from wf.host.files.folders import private_folder
from wf.host.git import remotes
from wf.runs.context import Context
from wf.runs.remote.files import fetch_artifacts, fetch_source
from wf.runs.remote.snapshots import git_terms
from wf.runs.remote.unpacking import check_out, past_states
from wf.store.rows import RunRow


def fetch_sources(context: Context, row: RunRow) -> None:
    """The frozen workflows of the run and of all the runs under it."""
    run_ids = [row.id]
    for run_id in run_ids:
        run_ids += context.store.runs.child_ids(run_id)
    blobs = Blobs()
    for digest in {Launch.load(context.store, run_id).source for run_id in run_ids}:
        fetch_source(blobs, context.home, digest)


@contextmanager
def with_its_files(run: Run) -> Iterator[None]:
    """Inside, the rehearsal of a remote run has the run's artifacts, and a checkout like a worker's."""
    if not run.row.is_remote:
        yield
        return
    blobs, logged = Blobs(), run.history.snapshots
    fetch_artifacts(blobs, run.folders, logged.files)
    with private_folder("rehearsal-") as scratch:
        run.cwd_on_worker = root = os.path.realpath(scratch)
        if terms := git_terms(run.launch.remote):
            latest, past = terms.latest(logged), past_states(run.history.files)
            mirror = remotes.fill_mirror(run.services.home, terms.remote, latest.anchor)
            check_out(blobs, run.folders.checkpoints, mirror, terms.remote, root, latest, past)
            run.cwd_on_worker = os.path.normpath(f"{root}/{terms.subfolder}")
            os.makedirs(run.cwd, exist_ok=True)
        yield
