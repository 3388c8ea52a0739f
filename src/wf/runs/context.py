"""Where a request is made from, and how it names a run."""

from __future__ import annotations

import heapq
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from wf.engine.base.masking import masked_event
from wf.errors import RefusedError, WfError
from wf.host.files.folders import RunFolders, run_folders
from wf.host.files.vault import Vault
from wf.host.git.projects import project_keys
from wf.host.sandbox import REPORT_SOCKET
from wf.host.secrets import Masker
from wf.language.config import load_dotenv_files
from wf.language.places import Places, find_places, is_within
from wf.records.clock import Clock
from wf.records.events import Event
from wf.store.rows import UNFINISHED, Lens, RunRow
from wf.store.store import Store, open_store


class RunNotFoundError(WfError):
    def __init__(self, reference: str, message: str, code: str = "not_found") -> None:
        super().__init__(code, message)
        self.reference = reference


class _OwnSecrets(Lens):
    def __init__(self, masker: Masker) -> None:
        self._masker = masker

    def text(self, text: str) -> str:
        return self._masker.mask(text)

    def event(self, event: Event) -> Event:
        return masked_event(event, self._masker)


class Context:
    def __init__(self, places: Places | None = None, clock: Clock | None = None) -> None:
        self.clock = clock or Clock()
        self.places = places or find_places()
        self.home = self.places.home

    @cached_property
    def store(self) -> Store:
        """Opened on first use, so that a refused request creates nothing."""
        self.require_outside_sandbox()
        return open_store(self.home, _OwnSecrets(self.masker))

    @cached_property
    def masker(self) -> Masker:
        """For reading what an earlier wf stored unmasked."""
        return self.new_masker()

    def new_masker(self) -> Masker:
        """It knows the secrets of this process and this project. What it learns of one run stays with it."""
        masker = Masker(os.environ)
        with suppress(WfError, OSError):
            masker.learn(load_dotenv_files(self.places))
        return masker

    def vault(self, row: RunRow) -> Vault:
        return Vault(self.home, row, self.new_masker())

    @property
    def report_socket(self) -> str | None:
        """Set only inside a sandbox that hides this home. Runs in a scratch home go on there as anywhere."""
        path = os.environ.get(REPORT_SOCKET, "")
        return path if path and is_within(path, os.path.realpath(self.home)) else None

    def require_outside_sandbox(self) -> None:
        if self.report_socket:
            problem = "This command runs in a node's sandbox, where wf's runs are out of reach"
            raise RefusedError("inside_sandbox", f"{problem}. Only `wf report` works on them from here.")

    def close(self) -> None:
        if "store" in self.__dict__:
            self.__dict__.pop("store").close()

    def folders(self, row: RunRow) -> RunFolders:
        return run_folders(self.home, row.project, row.id, row.root_id)

    def newest(self, statuses: Sequence[str] = (), limit: int = 2**31 - 1, everywhere: bool = False) -> list[RunRow]:
        """The top-level runs of this project, or of all, newest first."""
        found = [self.store.runs.newest(key, statuses, limit) for key in self.project_keys(everywhere)]
        return list(heapq.merge(*found, key=lambda row: row.document["started_at"], reverse=True))[:limit]

    def count(self, statuses: Sequence[str] = (), everywhere: bool = False) -> int:
        return sum(self.store.runs.count(key, statuses) for key in self.project_keys(everywhere))

    def project_keys(self, everywhere: bool) -> Sequence[str | None]:
        return [None] if everywhere else project_keys(self.places.project)

    def find(self, reference: str) -> RunRow:
        """`reference` is a run id, a unique prefix of one, or `last`."""
        runs = self.store.runs
        if reference == "last":
            ids = [row.id for row in self.newest(limit=1)]
            if not ids:
                raise RunNotFoundError(reference, "This project has no runs yet. Start one with `wf run`.")
        else:
            ids = runs.ids_starting(reference.lower(), 5) if re.fullmatch("[0-9a-fA-F-]+", reference) else []
        if not ids:
            raise RunNotFoundError(reference, f"There is no run {reference!r}. `wf runs` lists them.")
        if len(ids) > 1:
            raise RunNotFoundError(reference, f"{reference!r} could be any of: {', '.join(ids)}.", "ambiguous_run")
        return runs.get(ids[0])

    def unfinished_under(self, row: RunRow) -> list[RunRow]:
        """The run's descendants that have not ended, nearest first."""
        found = self.store.runs.children(row.id, UNFINISHED)
        for child in found:
            found += self.store.runs.children(child.id, UNFINISHED)
        return found
