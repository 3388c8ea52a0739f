"""Reads text and YAML files, and reports what is wrong with them.

Text comes back as UTF-8 with LF line ends and no BOM. A file that cannot be used raises `UnreadableError`.
"""

import os
import stat

from wf.language import limits
from wf.language.diagnostics import Reporter
from wf.language.documents import Document, UnreadableError
from wf.language.parsing.cache import parse_cached


def read_bytes(path: str) -> bytes:
    """Raises UnreadableError."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise UnreadableError("unreadable", "this is not a regular file", "give the path of a file")
        with open(path, "rb") as file:
            return within_size_limit(file.read(limits.FILE_BYTES + 1))
    except OSError as error:
        message = f"the file cannot be read: {error.strerror}"
        raise UnreadableError("unreadable", message, "check its path and permissions") from None


def within_size_limit(data: bytes) -> bytes:
    if len(data) > limits.FILE_BYTES:
        message = f"the file is over the size limit of {limits.FILE_BYTES >> 20} MiB"
        raise UnreadableError("limit", message, "split it, or move data into files that the nodes read")
    return data


def decode(data: bytes) -> str:
    """UTF-8 without its BOM, with LF line ends. Raises UnreadableError."""
    fix = "save the file as UTF-8"
    if b"\0" in data:
        raise UnreadableError("encoding", "the file is not UTF-8 text: it holds NUL bytes, as UTF-16 does", fix)
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        message = f"the file is not valid UTF-8: byte 0x{error.object[error.start]:02X} is from another encoding"
        offset, text = len(error.object[: error.start].decode()), error.object.decode(errors="replace")
        raise UnreadableError("encoding", message, fix, offset, text) from None


def parse_document(path: str, data: bytes, home: str | None) -> Document:
    """Parse YAML, through the cache under `home` if one is given. Raises UnreadableError."""
    text = decode(data)
    try:
        return Document(path, text, parse_cached(text, home))
    except UnreadableError as error:
        error.text = text
        raise


def report_unreadable(report: Reporter, path: str, error: UnreadableError) -> None:
    report.error(Document(path, error.text).at_offset(error.offset), error.code, error.message, error.fix)


def report_misreads(report: Reporter, document: Document) -> None:
    for key, offset in document.tree.duplicates:
        message = f"the key `{key}` is repeated, so its earlier value is lost"
        report.strict(document.at_offset(offset), "duplicate_key", message, "keep one, or start a new item with `- `")
    for message, fix, offset in document.tree.misreads:
        report.warning(document.at_offset(offset), "misread_value", message, fix)
