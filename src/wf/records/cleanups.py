"""The cleanups that a run owes, and the steps that have had theirs, folded from its events."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final

from wf.records.file_changes import Address, Lineage, lineage_of

CLEANUP_DUE: Final = "cleanup_due"
"""Logged before its step starts, with all that it takes to run it, so that it needs neither the plan nor this owner.

With `edited` it only replaces the commands of one that is due. With `inherited` it was copied from the run that this is
a fork of, which is the one to take that down.
"""
CLEANUP_FINISHED: Final = "cleanup_finished"
"""With `error` if it failed."""
SETUP_CHANGED_WORK: Final = "setup_changed_work"
"""A step that set up again has rewritten these tracked `files`, so the nodes after it are judged by its new result."""


class Cleanups:
    def __init__(self) -> None:
        self.due: dict[Address, Mapping[str, Any]] = {}
        """Earliest first. One that has failed stays due."""
        self.cleaned: dict[Address, Lineage] = {}
        """The steps whose effect has been taken down since they last started."""
        self.inherited: set[Address] = set()
        """The steps that were still set up when this run was forked, and whose files it was given."""

    def apply(self, kind: str, data: Mapping[str, Any]) -> None:
        lineage = lineage_of(data["lineage"])
        address = lineage[-1]
        if "inherited" in data:
            self.inherited.add(address)
        elif "error" not in data:
            self.inherited.discard(address)
        if kind == CLEANUP_FINISHED or "inherited" in data:
            self.cleaned[address] = lineage
            if "error" not in data:
                self.due.pop(address, None)
        elif "edited" in data:
            self.due[address] = data
        else:
            self.cleaned.pop(address, None)
            self.due.pop(address, None)  # It is the latest now.
            self.due[address] = data
