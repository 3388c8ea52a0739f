"""Completes rewritten code with the part that reads its slots from files."""

import json
import re
import shlex
from collections.abc import Sequence
from typing import Literal, NamedTuple

from wf.language.plan import Code


class Filled(NamedTuple):
    """A slot's value: a file with its canonical text in UTF-8.

    `kind` says what it is in a script's expression: a string, the JSON value, or (`text`) the JSON value if it parses
    strictly and otherwise a string.
    """

    path: str
    kind: Literal["string", "json", "text"]


def program(code: Code, values: Sequence[Filled]) -> str:
    """The source for `bash -c`, `python -c` or `bun -e`. `values` has one entry for each of `code.slots`."""
    if len(values) != len(code.slots):
        raise ValueError(f"{len(code.slots)} slots, but {len(values)} values")
    if not values:
        return code.text
    if code.language == "bash":
        return _bash(code, values)
    return _python(code, values) if code.language == "python" else _typescript(code, values)


def is_shell_number(text: str) -> bool:
    """True for an integer that bash's 64 bits can hold. Blanks may surround it, since BSD `wc` pads its counts."""
    return re.fullmatch(r"[ \t]{0,64}[+-]?[0-9]{1,64}[ \t]{0,64}", text) is not None and -(2**63) <= int(text) < 2**63


def reads_as_octal(number: str) -> bool:
    """Whether bash would misread a number that has a leading zero, as those from `date +%m` do."""
    return number.strip().lstrip("+-").startswith("0") and abs(int(number)) > 7


def shell_variable(index: int) -> str:
    return f"_wf_{index}"


def marker_prefix(written: str) -> str:
    """With a slot's number and `@`, this stands for the slot in a string literal until `_wf_fill` replaces it."""
    prefix = "@wf-slot-"
    while prefix in written:
        prefix += "-"
    return prefix


def _bash(code: Code, values: Sequence[Filled]) -> str:
    # `read` keeps trailing newlines and does not fork. It reports the end of the file as a failure, which must not
    # hide a file that cannot be opened. All of this shares the first line, so that line numbers stay right.
    names = [shell_variable(index) for index in range(len(values))]
    reads = "".join(
        f"{{ LC_ALL=C IFS= read -r -d '' {name} || :; }} <{shlex.quote(value.path)} || exit; "
        for name, value in zip(names, values, strict=True)
    )
    return f"{reads}export -n {' '.join(names)}; {code.text}"


_PYTHON_READERS = """\
import functools, json, re

@functools.lru_cache(None)
def _wf_text(index):
    with open(files[index][0], encoding="utf-8", newline="") as file:
        return file.read()

def refuse(constant):
    raise ValueError(constant + " is not JSON")

def _wf_value(index):
    text, kind = _wf_text(index), files[index][1]
    try:
        return text if kind == "string" else json.loads(text, parse_constant=refuse)
    except (ValueError, RecursionError):
        if kind == "json":
            raise
        return text

def _wf_fill(literal):
    if isinstance(literal, bytes):
        return re.sub(marker.encode(), lambda found: _wf_text(int(found[1])).encode(), literal)
    return re.sub(marker, lambda found: _wf_text(int(found[1])), literal)

script.update(_wf_text=_wf_text, _wf_value=_wf_value, _wf_fill=_wf_fill)
"""


def _python(code: Code, values: Sequence[Filled]) -> str:
    # The script is compiled by itself: nothing may precede `from __future__`, and its lines keep their numbers.
    files = [tuple(value) for value in values]
    marker = marker_prefix(code.written) + "([0-9]+)@"
    return (
        f"exec({_PYTHON_READERS!a}, dict(files={files!a}, marker={marker!a}, script=globals())); "
        f"exec(compile({code.text!r}, '<script>', 'exec'))"
    )


_TYPESCRIPT_READERS = """
;
function _wf_text(index) {
  return (_wf_text[index] ??= require("node:fs").readFileSync(_wf_files()[index][0], "utf8"));
}
function _wf_value(index) {
  const text = _wf_text(index), kind = _wf_files()[index][1];
  try {
    return kind === "string" ? text : globalThis.JSON.parse(text);
  } catch (error) {
    if (kind === "json") throw error;
    return text;
  }
}
function _wf_fill(literal) {
  return literal.replace(_wf_marker(), (_, index) => _wf_text(index));
}
"""


def _typescript(code: Code, values: Sequence[Filled]) -> str:
    # Function declarations are hoisted, so these can follow the script and leave its lines and its shebang alone.
    return (
        f"{code.text}{_TYPESCRIPT_READERS}"
        f"function _wf_files() {{ return {json.dumps(list(values))}; }}\n"
        f"function _wf_marker() {{ return /{marker_prefix(code.written)}([0-9]+)@/g; }}\n"
    )
