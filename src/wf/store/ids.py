"""UUIDs. The `uuid` module is left alone: importing it costs more than a run spends on all its ids."""

import hashlib
import os
from collections.abc import Mapping


def new_id() -> str:
    return _as_uuid(os.urandom(16).hex(), "4")


def derived_id(*parts: object) -> str:
    """The same id for the same parts, which makes creating something twice harmless."""
    return _as_uuid(hashlib.sha256("\0".join(map(str, parts)).encode()).hexdigest(), "8")


def _as_uuid(digits: str, version: str) -> str:
    variant = "89ab"[int(digits[16], 16) & 3]
    return f"{digits[:8]}-{digits[8:12]}-{version}{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:32]}"


def child_id_of(invocation_id: str, instance: Mapping[str, object], index: int) -> str:
    """Of the run for an item of a `workflow` node. The item keeps its first place as its key if the list changes."""
    return derived_id(invocation_id, instance.get("key", index))
