"""Where a copy came from. The record lies in the copy's folder, so it is committed, moved and deleted with it."""

from __future__ import annotations

from hashlib import sha256
from pathlib import Path

from pydantic import BaseModel, ValidationError

from wf.errors import RefusedError
from wf.runs.adding.folders import File, stays_inside

RECORD = ".wf-origin.json"


class Origin(BaseModel):
    url: str
    ref: str
    path: str
    commit: str
    files: dict[str, str]
    """The digest of each file as it was published, by which an edit is told."""

    def as_file(self) -> bytes:
        return f"{self.model_dump_json(indent=2)}\n".encode()


def digest(file: File | None) -> str | None:
    return file and digest_of(file)


def digest_of(file: File) -> str:
    """Git may change line ends on checkout, and that is no edit."""
    return sha256(file.data.replace(b"\r\n", b"\n")).hexdigest() + "+x" * file.is_executable


def copies_in(root: Path) -> list[Path]:
    return [record.parent for kind in ("workflows", "commands") for record in sorted(root.glob(f"{kind}/*/{RECORD}"))]


def read_origin(copy: Path) -> Origin:
    try:
        origin = Origin.model_validate_json((copy / RECORD).read_bytes().removeprefix(b"\xef\xbb\xbf"))
        if all(map(stays_inside, origin.files)) and "\0" not in origin.url + origin.ref + origin.commit:
            return origin
    except ValidationError:
        pass
    raise RefusedError("invalid_origin", f"{copy / RECORD} is not as `wf add` wrote it. Restore it from git.")
