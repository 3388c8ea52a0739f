"""What wf reads of a pack's `archon-plugin.json`. A manifest that cannot be read still marks its folder as a pack."""

import json
import os
from typing import NamedTuple

from wf.language.documents import UnreadableError
from wf.language.loading import read_bytes
from wf.language.places import PACK_MANIFEST


class Manifest(NamedTuple):
    name: str = ""
    entrypoints: tuple[str, ...] = ()
    """The files of its public workflows, from the pack's folder."""
    problem: str | None = None


def parse_manifest(data: bytes) -> Manifest:
    try:
        keys = json.loads(data)
    except (ValueError, RecursionError) as error:
        return Manifest(problem=f"the file is not JSON: {error}")
    if not isinstance(keys, dict) or not isinstance(entrypoints := keys.get("entrypoints", {}), dict):
        return Manifest(problem="the file and its `entrypoints` must be objects")
    return Manifest(str(keys.get("name") or ""), tuple(os.path.normpath(str(each)) for each in entrypoints.values()))


def read_manifest(pack: str) -> Manifest:
    try:
        return parse_manifest(read_bytes(os.path.join(pack, PACK_MANIFEST)))
    except UnreadableError as error:
        return Manifest(problem=error.message)


def manifest_problems(pack: str) -> list[str]:
    manifest = read_manifest(pack)
    missing = (each for each in manifest.entrypoints if not os.path.isfile(os.path.join(pack, each)))
    return [manifest.problem] if manifest.problem else [f"there is no entrypoint `{each}`" for each in missing]
