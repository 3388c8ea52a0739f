"""The run's JSONL transcript. It is derived from the log, so a fault here never fails a run."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from wf.host.secrets import Masker

_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode
SEARCH_BYTES = 1 << 16


class Transcript:
    def __init__(self, file: str, masker: Masker) -> None:
        self._file = file
        self._masker = masker
        self._ends_cleanly = False

    def append(self, lines: Sequence[Mapping[str, Any]]) -> None:
        """Raises OSError. The file is not held open, since thousands of child runs may be under way."""
        payload = encode_lines(lines, self._masker)
        descriptor = os.open(self._file, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            if not self._ends_cleanly:
                _drop_torn_line(descriptor)
            self._ends_cleanly = False
            self._ends_cleanly = os.write(descriptor, payload) == len(payload)
        finally:
            os.close(descriptor)


def encode_lines(lines: Sequence[Mapping[str, Any]], masker: Masker) -> bytes:
    return masker.mask_json("".join([_encode(line) + "\n" for line in lines])).encode(errors="replace")


def _drop_torn_line(descriptor: int) -> None:
    """A crash or a full disk can leave half a line, which would spoil the next one too."""
    size = end = os.fstat(descriptor).st_size
    while end:
        start = max(end - SEARCH_BYTES, 0)
        newline = os.pread(descriptor, end - start, start).rfind(b"\n")
        end = start + newline + 1
        if newline >= 0:
            break
    if end != size:
        os.ftruncate(descriptor, end)
