"""A session's running totals as its last call left them, so that the next call can record only what it added."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from wf.providers.protocol import AgentRequest

Totals: TypeAlias = dict[str, float]


def read_baseline(request: AgentRequest) -> Totals | None:
    """Empty for a new session. None for one whose totals were not kept."""
    if request.session is None:
        return {}
    try:
        totals: Totals = json.loads(_path(request, request.session).read_bytes())
    except (OSError, ValueError):
        return None
    return totals


def save_baseline(request: AgentRequest, session: str, totals: Mapping[str, float]) -> None:
    path = _path(request, session)
    # The work is done and paid for, so a full disk must not fail it. The next call will know less.
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(totals))


def difference(totals: Mapping[str, float], baseline: Mapping[str, float]) -> Totals:
    # Rounding keeps the noise of subtracting floats out of recorded costs.
    return {key: round(value - baseline.get(key, 0), 12) for key, value in totals.items()}


def total(*parts: Mapping[str, float]) -> Totals:
    return {key: sum(part.get(key, 0) for part in parts) for part in parts for key in part}


def _path(request: AgentRequest, session: str) -> Path:
    # The agent chooses the id, so it is not trusted as a file name.
    digest = hashlib.sha256(f"{request.provider}\0{session}".encode()).hexdigest()[:32]
    return Path(request.session_dir, f"totals-{digest}.json")
