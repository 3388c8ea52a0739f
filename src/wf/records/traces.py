"""Traces, which decide what a resume keeps.

Each invocation of a node records what it read, as a map from names to digests. Its result is kept only while a trace
taken now is the same. The names that differ are the reasons that people are shown.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from typing import Final, TypeAlias

Trace: TypeAlias = Mapping[str, str]
"""A name whose value is empty is left out, so that a later wf can add names without repeating paid work."""

DEFINITION = "definition"
INSIDE = "nodes inside"
CHECK = "check"
"""What the work is tested by, rather than made from. A value that only the test reads is `check $name`."""
SETTINGS = "model"
ENV = "config env"
SESSION = "session"
RESULT_OF = "result of "
FILES_OF = "files of "

FROM, REWIND, UNTRACED = "--from", "--rewind", "not traced"
DISCARDS = frozenset((FROM, REWIND, UNTRACED))
"""No present trace has these names. Adding one to a recorded trace discards it, with everything inside the node."""
CLEANED = "cleaned up"
"""Added to the trace of a step that must set up again. Its dependants' traces go on seeing its earlier result."""
ALWAYS_RUN, PRODUCES = "always_run", "produces"
"""Reasons beside those of a trace: the node asks to run in every pass, or a file that it promised is gone."""

TRACED: Final = "node_traced"
"""The event with the `trace` that an invocation works from."""
AMENDED: Final = "traces_amended"
"""The event that adds names to the recorded traces of `nodes`, each given as path, iterations and names."""
VERIFIED: Final = "node_verified"
"""The event with the `reasons` for which an earlier pass's work on a node does not stand, if there are any."""

_canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), check_circular=False).encode


def digest(value: object) -> str:
    """Of plain JSON. Stored runs hold these, so a change here would repeat their work."""
    return hashlib.sha256(_canonical(value).encode()).hexdigest()[:20]


def differences(recorded: Trace | None, present: Trace) -> list[str]:
    """The names that were added, removed or changed. None of them means that the result stands."""
    if recorded is None:
        return [UNTRACED]
    return [name for name in {**present, **recorded} if present.get(name) != recorded.get(name)]


def is_dependency(name: str) -> bool:
    return name.startswith((RESULT_OF, FILES_OF))


def is_check(name: str) -> bool:
    return name.partition(" ")[0] == CHECK


def node_named(name: str) -> str | None:
    """The node whose result, files or value the name stands for."""
    subject = name.rpartition(" ")[2]
    if is_dependency(name):
        return subject
    node_id, _, rest = subject[1:].partition(".")
    return node_id if subject.startswith("$") and rest and node_id not in ("INPUTS", "LOOP_PREV") else None
