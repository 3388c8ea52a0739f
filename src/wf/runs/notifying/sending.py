"""Has each notice go out once, whichever process finds it. One that a crash cuts short is sent again.

A top-level run with notifiers has a *ledger* in the store's notes: its notifiers, what they have been sent, and who is
sending now. A drive leaves a *watch* there until it has sent all, so a sweep only looks at drives that were cut short.
"""

from __future__ import annotations

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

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
from wf.store.ids import new_id
from wf.store.rows import RunRow
from wf.store.runs import NOTICES
from wf.store.store import Store

WATCH = "watch:"
Ledger = dict[str, Any]
Warn = Callable[[str], None]
log = logging.getLogger("wf")


def keep_ledger(store: Store, root_id: str, plan: Plan) -> None:
    """From now on the run has the plan's notifiers. What its log holds so far is no news to its first ones."""
    terms = {"notifiers": list(plan.notify), "console": plan.config.console_url}
    while (ledger := store.notes.get(NOTICES + root_id)) or plan.notify:
        new = {**(ledger or {"after": store.log.length(root_id), "sent": [], "sender": None}), **terms}
        if new == ledger or store.notes.swap(NOTICES + root_id, ledger, new):
            return


def watch(store: Store, claimed: RunRow) -> None:
    while not store.notes.swap(WATCH + claimed.id, store.notes.get(WATCH + claimed.id), claimed.epoch):
        pass


def send_owed(context: Context, warn: Warn = log.warning) -> None:
    """In every project: tell of the runs whose process has died, and send what a crash left unsent. It may block."""
    for name, epoch in context.store.notes.starting(WATCH).items():
        try:
            row = context.store.runs.find(name.removeprefix(WATCH))
            if row is None or (not has_live_owner(row) and Sender(context, row.root_id, warn).send()):
                context.store.notes.swap(name, epoch, None)
        except WfError as error:
            warn(f"Could not send the notices of run {name.removeprefix(WATCH)[:8]}: {error.message}")


class Sender:
    def __init__(self, context: Context, root_id: str, warn: Warn) -> None:
        self._context, self._root_id, self._warn = context, root_id, warn
        self._notes, self._name = context.store.notes, NOTICES + root_id
        self.until = float("inf")
        """It begins no delivery after this moment of the monotonic clock."""

    def send(self) -> bool:
        """Says whether nothing is owed any more. If another is sending, that one looks again when it has done."""
        while ledger := self._notes.get(self._name):
            row = self._context.store.runs.get(self._root_id)
            if (owed := self._first_owed(ledger, row)) is None:
                break
            sender = ledger["sender"]
            if time.monotonic() > self.until or (sender and is_live_owner(sender["owner"], sender["since"])):
                return False
            ours = {"owner": this_process()._asdict(), "since": now(), "id": new_id()}
            if self._notes.swap(self._name, ledger, {**ledger, "sender": ours}):
                sent = []
                try:
                    self._deliver(row, ledger["console"], *owed[1:])
                    sent.append(owed[0])
                finally:
                    self._sign_off(ours, sent)
        return True

    def _first_owed(self, ledger: Ledger, row: RunRow) -> tuple[str, Notifier, Notice] | None:
        sent = set(ledger["sent"])
        for notice in notices_of(self._context, row, ledger["after"]):
            for index, notifier in enumerate(ledger["notifiers"]):
                if notice.event in notifier["on"] and (key := f"{notice.id} to {index}") not in sent:
                    return key, notifier, notice
        return None

    def _deliver(self, row: RunRow, console: str | None, notifier: Notifier, notice: Notice) -> None:
        if console:
            notice = notice._replace(body=f"{notice.body}\n{console.rstrip('/')}/runs/{row.id}")
        if problem := _courier(self._context, row).deliver(notifier, notice, run_document(self._context, row)):
            message = f"The notifier {name_of(notifier)} was not told `{notice.event}`: {problem}"
            self._context.store.log.note(row.id, "run_notice", None, {"message": message})
            self._warn(message)

    def _sign_off(self, ours: dict[str, Any], sent: list[str]) -> None:
        while ledger := self._notes.get(self._name):
            sender = None if ledger["sender"] == ours else ledger["sender"]
            if self._notes.swap(self._name, ledger, {**ledger, "sent": [*ledger["sent"], *sent], "sender": sender}):
                return


def _courier(context: Context, row: RunRow) -> Courier:
    """A cluster's worker has no project directory, and uses its own."""
    launch = Launch.load(context.store, row.id)
    places = Places(launch.cwd, launch.project, context.home) if os.path.isdir(launch.project) else context.places
    env, masker = dict(os.environ), context.new_masker()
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
        """Send the last notices. Those that slow notifiers leave no time for are the next sweep's."""
        self._sender.until = time.monotonic() + 1.5 * TIME_LIMIT_SECONDS
        self._is_over = True
        self.poke()
        if waits:
            self._thread.join()

    def _work(self) -> None:
        is_last = False
        while not is_last:
            self._poked.wait()
            self._poked.clear()
            is_last = self._is_over
            try:
                if self._sender.send() and is_last:
                    self._notes.swap(WATCH + self._claimed.id, self._claimed.epoch, None)
            except Exception as error:  # Whatever it is, the run goes on, and the watch stays.
                self._warn(f"Could not send the run's notices: {error}")
