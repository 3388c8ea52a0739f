"""Follows the file in which Claude Code saves a session, which it writes a moment after things happen."""

import asyncio
import re
from contextlib import suppress

_TOOL_RESULT = re.compile(rb'"tool_use_id":"([^"]+)"')


class SessionFile:
    def __init__(self) -> None:
        self._read = 0
        self._results: set[str] = set()

    async def wait_for_results(self, path: str, calls: set[str]) -> None:
        """Returns once a kill could no longer lose the results of these tool calls."""
        while not calls <= self._saved_results(path):
            await asyncio.sleep(0.01)

    def _saved_results(self, path: str) -> set[str]:
        with suppress(OSError), open(path, "rb") as file:
            file.seek(self._read)
            whole_lines, newline, _ = file.read().rpartition(b"\n")
            self._read += len(whole_lines + newline)
            self._results.update(found.decode() for found in _TOOL_RESULT.findall(whole_lines))
        return self._results
