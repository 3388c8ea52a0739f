"""The cleanups that a run owes, and the steps that have had theirs, folded from its events."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final

from wf.records.file_changes import Address, Lineage, lineage_of

CLEANUP_DUE: Final = "cleanup_due"
"""Logged before its step starts, with all that it takes to run it, so that it needs neither the plan nor this owner.

With `edited`, it takes the place of one that is due."""
CLEANUP_FINISHED: Final = "cleanup_finished"
"""With `error` if it failed."""


class Cleanups:
    def __init__(self) -> None:
        self.due: dict[Address, Mapping[str, Any]] = {}
        """Earliest first. One that has failed stays due."""
        self.cleaned: dict[Address, Lineage] = {}
        """The steps whose effect has been taken down since they last started."""

    def apply(self, kind: str, data: Mapping[str, Any]) -> None:
        lineage = lineage_of(data["lineage"])
        address = lineage[-1]
        if "edited" in data:
            self.due[address] = data
            return
        if kind == CLEANUP_DUE or "error" not in data:
            self.due.pop(address, None)
        if kind == CLEANUP_DUE:
            self.due[address] = data
            self.cleaned.pop(address, None)
        else:
            self.cleaned[address] = lineage

    def leave_to_the_original(self) -> None:
        """A fork must not take down what another run has set up."""
        self.cleaned.update((address, lineage_of(data["lineage"])) for address, data in self.due.items())
        self.due.clear()
