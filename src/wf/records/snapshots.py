"""Where the files of a run in a cluster are to be found, folded from its `run_snapshot` events."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final

SNAPSHOT: Final = "run_snapshot"
EXECUTABLE = "+x"


class Snapshots:
    def __init__(self) -> None:
        self.checkout: Mapping[str, Any] | None = None
        self.files: dict[str, str] = {}
        """By path under the project's folder in WF_HOME: the content's hash, and `+x` if it is executable."""
        self.changes: set[str] = set()
        """The ids of the changes to the run's files whose checkpoints have been sent."""

    def apply(self, data: Mapping[str, Any]) -> None:
        """Each event holds only what changed; null stands for a deleted file."""
        self.checkout = data.get("checkout", self.checkout)
        self.changes.update(data.get("changes", ()))
        for path, content in data.get("files", {}).items():
            if content is None:
                self.files.pop(path, None)
            else:
                self.files[path] = content
