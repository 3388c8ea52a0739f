"""Has each notice reach each notifier once, whichever process finds it. One that fails stays owed, and is tried again.

A top-level run with notifiers has a *ledger* in the store's notes: its notifiers, how each delivery stands, and who is
sending now. A drive leaves a *watch* there until nothing is owed, so a sweep looks at few runs.
"""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

from wf.engine.base.launch import Launch
from wf.engine.base.ownership import has_live_owner, is_live_owner
from wf.engine.context.services import surroundings_of
from wf.errors import WfError
from wf.host.files.folders import sources_folder
from wf.host.processes.identity import this_process
from wf.language.config import config_from
from wf.language.places import Places
from wf.language.plan import Plan
from wf.language.source import Frozen
from wf.records.clock import now
from wf.runs.context import Context
from wf.runs.documents import run_document
from wf.runs.notifiers import TIME_LIMIT_SECONDS, Courier, Notice, Notifier, name_of
from wf.runs.notifying.notices import notices_of
from wf.runs.remote.rehearsal import fetch_sources
from wf.store.ids import derived_id, new_id
from wf.store.rows import RunRow
from wf.store.runs import NOTICES
from wf.store.store import Store

WATCH = "watch:"
RETRY_SECONDS = (10, 60, 300, 1800, 7200, 28800)
"""The pause after each failed try. The try after the last pause is the last."""
BUSY_SECONDS = 5.0
AFTER_ERROR_SECONDS = 60.0
Ledger = dict[str, Any]
Warn = Callable[[str], None]
log = logging.getLogger("wf")


class Delivery(NamedTuple):
    """One notice that is owed to one notifier."""

    key: str
    notifier: Notifier
    notice: Notice
    tries: int
    due: float


def keep_ledger(store: Store, root_id: str, plan: Plan, seen: int) -> None:
    """From now on the run has the plan's notifiers. The log's first `seen` events are no news to a new one."""
    while (ledger := store.notes.get(NOTICES + root_id)) or plan.notify:
        old = ledger or {"notifiers": [], "deliveries": {}, "sender": None}
        known = {(_id_of(each), *each["on"]): each["after"] for each in old["notifiers"]}
        notifiers = [{**each, "after": known.get((_id_of(each), *each["on"]), seen)} for each in plan.notify]
        new = {**old, "notifiers": notifiers, "console": plan.config.console_url}
        if new == ledger or store.notes.swap(NOTICES + root_id, ledger, new):
            return


def _id_of(notifier: Notifier) -> str:
    """The same wherever a reload puts it in the list."""
    return derived_id(notifier.get("url"), notifier.get("bash"))[:8]


def watch(store: Store, claimed: RunRow) -> None:
    while not store.notes.swap(WATCH + claimed.id, store.notes.get(WATCH + claimed.id), claimed.epoch):
        pass


def send_owed(context: Context, warn: Warn = log.warning) -> None:
    """In every project: tell of the runs whose process has died, and send what is owed and due. It may block."""
    for name, epoch in context.store.notes.starting(WATCH).items():
        try:
            row = context.store.runs.find(name.removeprefix(WATCH))
            if row is None or (not has_live_owner(row) and Sender(context, row.root_id, warn).send() is None):
                context.store.notes.swap(name, epoch, None)
        except WfError as error:
            warn(f"Could not send the notices of run {name.removeprefix(WATCH)[:8]}: {error.message}")


class Sender:
    def __init__(self, context: Context, root_id: str, warn: Warn) -> None:
        self._context, self._root_id, self._warn = context, root_id, warn
        self._notes, self._name = context.store.notes, NOTICES + root_id
        self.until = float("inf")
        """It begins no delivery after this moment of the monotonic clock."""

    def send(self) -> float | None:
        """Send what is due. Returns the seconds until it is worth looking again, or None if nothing is owed."""
        while ledger := self._notes.get(self._name):
            row = self._context.store.runs.get(self._root_id)
            if (owed := min(self._owed(ledger, row), key=lambda each: each.due, default=None)) is None:
                break
            if (pause := owed.due - self._context.clock.time()) > 0:
                return pause
            sender = ledger["sender"]
            if time.monotonic() > self.until or (sender and is_live_owner(sender["owner"], sender["since"])):
                return BUSY_SECONDS
            ours = {"owner": this_process()._asdict(), "since": now(), "id": new_id()}
            if self._notes.swap(self._name, ledger, {**ledger, "sender": ours}):
                self._try(row, ledger["console"], owed, ours)
        return None

    def _owed(self, ledger: Ledger, row: RunRow) -> Iterator[Delivery]:
        """A question that has been answered is no longer among the notices, and so is not owed."""
        notices = notices_of(self._context, row)
        for (order, notice), notifier in product(notices, ledger["notifiers"]):
            key = f"{notice.id} to {_id_of(notifier)}"
            tries, due = ledger["deliveries"].get(key, (0, 0))
            if due is not None and notice.event in notifier["on"] and order > notifier["after"]:
                yield Delivery(key, notifier, notice, tries, due)

    def _try(self, row: RunRow, console: str | None, delivery: Delivery, ours: dict[str, Any]) -> None:
        key, notifier, notice, tries, _ = delivery
        if console:
            notice = notice._replace(body=f"{notice.body}\n{console.rstrip('/')}/runs/{row.id}")
        standing = {}
        try:
            problem = _courier(self._context, row).deliver(notifier, notice, run_document(self._context, row))
            is_owed = problem is not None and tries < len(RETRY_SECONDS)
            standing[key] = [tries + 1, self._context.clock.time() + RETRY_SECONDS[tries] if is_owed else None]
        finally:
            self._sign_off(ours, standing)
        if problem:
            count = f"try {tries + 1} of {len(RETRY_SECONDS) + 1}"
            message = f"The notifier {name_of(notifier)} was not told `{notice.event}` ({count}): {problem}"
            self._context.store.log.note(row.id, "run_notice", None, {"message": message})
            self._warn(message)

    def _sign_off(self, ours: dict[str, Any], standing: dict[str, list[float | None]]) -> None:
        """`standing` has, by delivery, the tries so far and when the next is due: None if there is to be none."""
        while ledger := self._notes.get(self._name):
            sender = None if ledger["sender"] == ours else ledger["sender"]
            new = {**ledger, "deliveries": ledger["deliveries"] | standing, "sender": sender}
            if self._notes.swap(self._name, ledger, new):
                return


def _courier(context: Context, row: RunRow) -> Courier:
    """A cluster's worker has no project directory, and uses its own."""
    launch = Launch.load(context.store, row.id)
    places = Places(launch.cwd, launch.project, context.home) if os.path.isdir(launch.project) else context.places
    env, masker = dict(os.environ), context.vault(row).masker
    with suppress(WfError):
        env |= surroundings_of(places).env
        if row.is_remote:
            fetch_sources(context, row)
        env |= config_from(Frozen(f"{sources_folder(context.home)}/{launch.source}").settings).env
    masker.learn(env)
    return Courier(places.project, env, masker)


class Background:
    """Sends for one drive, on a thread of its own."""

    def __init__(self, context: Context, claimed: RunRow, warn: Warn) -> None:
        self._notes, self._claimed, self._warn = context.store.notes, claimed, warn
        self._sender = Sender(context, claimed.root_id, warn)
        self._poked, self._is_over = threading.Event(), False
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._thread.start()

    def poke(self) -> None:
        self._poked.set()

    def finish(self, waits: bool) -> None:
        """Send the last notices. Those that fail, or that slow notifiers leave no time for, are a later sweep's."""
        self._sender.until = time.monotonic() + 1.5 * TIME_LIMIT_SECONDS
        self._is_over = True
        self.poke()
        if waits:
            self._thread.join()

    def _work(self) -> None:
        is_last, pause = False, None
        while not is_last:
            self._poked.wait(pause)  # A sweep leaves a live run alone, so its retries are this thread's.
            self._poked.clear()
            is_last = self._is_over
            try:
                pause = self._sender.send()
                if pause is None and is_last:
                    self._notes.swap(WATCH + self._claimed.id, self._claimed.epoch, None)
            except Exception as error:  # Whatever it is, the run goes on, and the watch stays.
                self._warn(f"Could not send the run's notices: {error}")
                pause = AFTER_ERROR_SECONDS
