"""What wf reads of a pack's `archon-plugin.json`. A manifest that cannot be read still marks its folder as a pack."""

import json
import os
from contextlib import suppress
from typing import NamedTuple

from wf.language.documents import UnreadableError
from wf.language.loading import read_bytes
from wf.language.places import PACK_MANIFEST


class Manifest(NamedTuple):
    name: str = ""
    entrypoints: tuple[str, ...] = ()
    """The files of its public workflows, from the pack's folder."""


def parse_manifest(data: bytes) -> Manifest:
    with suppress(ValueError, RecursionError):
        if isinstance(keys := json.loads(data), dict):
            entrypoints = keys.get("entrypoints")
            files = entrypoints.values() if isinstance(entrypoints, dict) else ()
            return Manifest(str(keys.get("name") or ""), tuple(os.path.normpath(str(each)) for each in files))
    return Manifest()


def read_manifest(pack: str) -> Manifest:
    try:
        return parse_manifest(read_bytes(os.path.join(pack, PACK_MANIFEST)))
    except UnreadableError:
        return Manifest()
