"""What all the runs that one process drives together have in common."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import NamedTuple

from wf.engine.base.launch import Launch, frozen_plan
from wf.engine.log.readers import Observer
from wf.host.files.checkout_lock import CheckoutLock
from wf.host.files.vault import Vault
from wf.host.processes.process_tree import Guardian
from wf.host.secrets import Masker
from wf.language.compiler import Compiled, Overrides, Source
from wf.language.config import load_dotenv_files
from wf.language.definitions import Definitions
from wf.language.places import Places
from wf.language.plan import Plan
from wf.records.clock import Clock
from wf.store.rows import RunRow
from wf.store.store import Store


class Surroundings(NamedTuple):
    env: Mapping[str, str]
    masker: Masker


def surroundings_of(places: Places) -> Surroundings:
    env = {**os.environ, **load_dotenv_files(places)}
    return Surroundings(env, Masker(env))


class Services:
    def __init__(
        self,
        store: Store,
        home: str,
        observer: Observer | None = None,
        clock: Clock | None = None,
        surroundings: Surroundings | None = None,
    ) -> None:
        self.store, self.home = store, home
        self.observer, self.clock = observer or Observer(), clock or Clock()
        self.guardian = Guardian()
        self.checkout_locks: dict[str, CheckoutLock] = {}
        self.plans: dict[tuple[str, Overrides], Compiled] = {}
        """By source. Whoever has just compiled one may add it."""
        self._definitions: dict[Source, Definitions] = {}
        self._surroundings = surroundings
        self._vaults: dict[str, Vault] = {}

    def surroundings(self, places: Places) -> Surroundings:
        """The same for child runs, whose worktrees lack the ignored `.env` files."""
        self._surroundings = self._surroundings or surroundings_of(places)
        return self._surroundings

    def vault(self, row: RunRow, places: Places) -> Vault:
        if row.root_id not in self._vaults:
            self._vaults[row.root_id] = Vault(self.home, row, self.surroundings(places).masker)
        return self._vaults[row.root_id]

    def compiled(self, launch: Launch) -> Compiled:
        key = (launch.source, launch.overrides)
        if key not in self.plans:
            compiled = frozen_plan(launch, self.home)
            compiled.require()
            self.plans[key] = compiled
        return self.plans[key]

    def plan(self, launch: Launch) -> Plan:
        return self.compiled(launch).require()

    def definitions(self, source: Source) -> Definitions:
        return self._definitions.setdefault(source, Definitions(source))
