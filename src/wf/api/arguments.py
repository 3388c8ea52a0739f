"""Checks what a caller passes. Annotations stop nothing, and a wrong value that gets stored outlasts the call."""

from __future__ import annotations

import os
import reprlib
import sys
from collections.abc import Mapping
from math import inf

from wf.errors import RefusedError


def check_text(name: str, value: object, *, optional: bool = False) -> None:
    if not (isinstance(value, str) or (optional and value is None)):
        raise _wrong(name, "text", value)


def check_names(name: str, value: object) -> None:
    if not (isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)):
        raise _wrong(name, "a list of names", value)


def check_instance(name: str, value: object, kind: type, wanted: str) -> None:
    if not isinstance(value, kind):
        raise _wrong(name, wanted, value)


def check_message(value: object) -> None:
    if isinstance(value, Mapping):
        raise _wrong("message", "text", value, " Pass a workflow's inputs as `inputs=`.")
    check_text("message", value)


def check_path(name: str, value: object, wanted: str = "text or a path") -> None:
    path = value.__fspath__() if isinstance(value, os.PathLike) else value
    if not isinstance(path, str) or "\0" in path:
        raise _wrong(name, wanted, value)


def check_inputs(value: object) -> None:
    if value is not None and not (isinstance(value, Mapping) and all(isinstance(key, str) for key in value)):
        raise _wrong("inputs", "a mapping from names to values", value)


def check_flag(name: str, value: object) -> None:
    if value is not None and not isinstance(value, bool):
        raise _wrong(name, "True, False or None", value)


def check_count(name: str, value: object) -> None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, int) or value < 1):
        raise _wrong(name, "a whole number, 1 or more", value)


def check_seconds(name: str, value: object) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or not (0 <= value <= sys.float_info.max or value == inf)
    ):
        raise _wrong(name, "a number of seconds, 0 or more", value)


def _wrong(name: str, wanted: str, value: object, advice: str = "") -> RefusedError:
    return RefusedError("bad_usage", f"`{name}` must be {wanted}, not {reprlib.repr(value)}.{advice}")
