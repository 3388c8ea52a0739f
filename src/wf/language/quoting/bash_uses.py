"""Finds the places where bash evaluates a word even though it is quoted.

In arithmetic, and in a variable's name, `a[$(command)]` runs the command. The rules read `Region.flat`, in which
everything quoted or nested is blank, so that blanks and operators can be taken at face value.
"""

import re
from bisect import bisect_right
from functools import lru_cache
from typing import Literal, NamedTuple, TypeAlias

from wf.language.quoting.bash_outline import Region, closing, in_double_parentheses

Use: TypeAlias = Literal["text", "arithmetic", "number", "name", "array", "element", "range"]
"""`arithmetic` is inside an expression, where old versions of bash reject quotes; `number` is a word read as one.
`element` is a word that some versions take for a whole array, and evaluate, if it has the form `(...)`."""

_COMPARISONS = {"-eq", "-ne", "-lt", "-le", "-gt", "-ge"}
_DECLARERS = {"declare", "typeset", "local", "readonly"}
_PREFIXES = {"!", "{", "if", "then", "elif", "else", "while", "until", "do", "time", "command", "builtin"}
_ASSIGNMENT = re.compile(r"(\w+)(?:\[.*\])?\+?=")
_PARAMETER = re.compile(r"[#!]?(?:\w+|[@*#?$!-])")
_REDIRECTION = re.compile(r"\d*&?[<>]")
_TOKEN = re.compile(r"\w+\+?=\([^()]*\)|\d*(?:&>>?|[<>]+[&|]?)[ \t]*[^\s;&|()<>]*|[^\s;&|()<>]+|[;&|()\n]")


class Variables(NamedTuple):
    """Bash evaluates all that is assigned to `integers`, and what `declare` or `local` assigns to `arrays`."""

    integers: set[str]
    arrays: set[str]


def typed_variables(source: str) -> Variables:
    integers = {"RANDOM", "SRANDOM", "SECONDS", "OPTIND", "HISTCMD", *_declared_with("i", source)}
    arrays = {"BASH_REMATCH", "MAPFILE", "PIPESTATUS", *_declared_with("[aA]", source)}
    arrays.update(re.findall(r"\b(\w+)(?:\+?=\(|\[[^\]\n]*\]\+?=)", source))
    for arguments in re.findall(r"\b(?:mapfile|readarray|read\b[^\n;&|<]*?[ \t]-\w*a)\b([^\n;&|<]*)", source):
        arrays.update(re.findall(r"\w+", arguments))
    return Variables(integers, arrays)


def _declared_with(flag: str, source: str) -> list[str]:
    declarations = re.findall(rf"\b(?:declare|typeset|local)(?:[ \t]+-\w+)*?[ \t]+-\w*{flag}\w*([^\n;&|]*)", source)
    return re.findall(r"""[ \t]["']?([A-Za-z_]\w*)""", "".join(declarations))


def use_at(region: Region, position: int, source: str, variables: Variables) -> Use:
    """What this one region does with the text at a position, which may lie in a region nested in it."""
    if region.kind == "arithmetic" or (region.kind == "code" and _is_arithmetic_expansion(region, source)):
        return "arithmetic"
    if region.kind not in ("code", "double", "parameter"):
        return "text"
    flat, at = region.flat, position - region.inside
    if any(closing(flat, found.end() - 1) > at for found in re.finditer(r"\$\[", flat[:at])):
        return "arithmetic"
    if region.kind == "parameter":
        return _use_in_parameter(region, at)
    if region.kind == "double":
        return "text"
    if in_double_parentheses(flat, at):
        return "arithmetic"
    return _use_in_command(flat, source[region.inside : region.close], at, variables)


def parameter_operator(region: Region) -> int:
    """Where the operator of a `${...}` starts in its flat text: after the name and any subscript."""
    name = _PARAMETER.match(region.flat)
    end = name.end() if name else 0
    return closing(region.flat, end) + 1 if region.flat.startswith("[", end) else end


def _is_arithmetic_expansion(region: Region, source: str) -> bool:
    return source.startswith("$((", region.start) and closing(region.flat, 0) >= len(region.flat) - 1


def _use_in_parameter(region: Region, at: int) -> Use:
    operator = parameter_operator(region)
    if at < operator:
        return "arithmetic" if "[" in region.flat[:at] else "name"
    if at == operator:
        return "name"
    return "arithmetic" if re.match(r":[^-=+?]", region.flat[operator:]) else "text"


def _use_in_command(flat: str, written: str, at: int, variables: Variables) -> Use:
    if re.search(r"\{[^\s{},]*$", flat[max(at - 80, 0) : at]) and _in_range(flat, at):
        return "range"
    if use := _use_in_test(flat, written, at):
        return use
    words = _command_around(flat, at)
    if not words:
        return "text"
    start = next(start for start, end in words if start <= at < end)
    names = [re.sub(r"""['"\\]""", "", written[start:end]) for start, end in words if end <= at]
    while names and (names[0] in _PREFIXES or _ASSIGNMENT.match(names[0])):
        del names[0]
    if _in_assigned_subscript(flat, at, is_command=not names or names[0] in _DECLARERS or "[" in names[0]):
        return "arithmetic"
    return _use_in_word(names, re.sub(r"""['"]""", "", written[start:at]), flat[start:at], variables)


def _in_range(flat: str, at: int) -> bool:
    braces = re.compile(r"\{[-\w\0]+\.\.[-\w\0.]+\}").match(flat, flat.rfind("{", 0, at))
    return braces is not None and at < braces.end()


def _use_in_test(flat: str, written: str, at: int) -> Use | None:
    """The use inside `[[ ... ]]`, or None outside."""
    start = flat.rfind("[[", 0, at)
    while start >= 0 and not flat[start + 2].isspace():  # Not a test but a class, as in `[[:alpha:]]`.
        start = flat.rfind("[[", 0, start)
    if start < 0 or re.search(r"[\s)]\]\](?![^\s;&|)<>])", flat[start:at]):
        return None
    previous = ""
    words = re.compile(r"[^\s&|()]+").finditer(flat, start)
    for word in words:
        if word.end() > at:
            following = next(words, None)
            if previous in _COMPARISONS or (following and following[0] in _COMPARISONS):
                return "number"
            return _name_or_subscript(written[word.start() : at]) if previous in ("-v", "-R") else "text"
        previous = word[0]
    return None


def _command_around(flat: str, at: int) -> list[tuple[int, int]]:
    """The words of a simple command, up to the one at a position; none if that is a redirection's target."""
    tokens = _tokens(flat)
    index = bisect_right(tokens, at, key=lambda token: token.end())
    if index == len(tokens) or _REDIRECTION.match(tokens[index][0]):
        return []
    words: list[tuple[int, int]] = []
    while index >= 0 and tokens[index][0] not in ";&|()\n":
        if not _REDIRECTION.match(tokens[index][0]):
            words.append(tokens[index].span())
        index -= 1
    return words[::-1]


@lru_cache(maxsize=16)
def _tokens(flat: str) -> list[re.Match[str]]:
    """Kept, or a script's cost would be its length times its references."""
    return list(_TOKEN.finditer(flat))


def _in_assigned_subscript(flat: str, at: int, is_command: bool) -> bool:
    """True in `a[here]=1` and `a=([here]=1)`, but not in an argument such as `curl -d a[here]=1`."""
    return any(start <= at < end and (is_command or not name) for name, start, end in _assigned_subscripts(flat))


@lru_cache(maxsize=16)
def _assigned_subscripts(flat: str) -> list[tuple[str, int, int]]:
    openers = re.finditer(r"(?<![^\s;&|()])(\w*)\[", flat)
    subscripts = ((opener[1], opener.end(), closing(flat, opener.end() - 1)) for opener in openers)
    return [(name, start, end) for name, start, end in subscripts if flat.startswith(("]=", "]+="), end)]


def _name_or_subscript(before: str) -> Use:
    return "number" if before.count("[") > before.count("]") else "name"


def _use_in_word(earlier: list[str], before: str, flat_before: str, variables: Variables) -> Use:
    """`earlier` holds the command and its arguments so far, and `before` this word so far, both without quotes."""
    command = earlier[0] if earlier else None
    assignment = _ASSIGNMENT.match(before)
    if command == "let" or (command in ("for", "select") and earlier[1:2] and earlier[1] in variables.integers):
        return "number"
    if assignment and assignment[1] in variables.integers and command in (None, "export", *_DECLARERS):
        return "number"
    if command in _DECLARERS:
        flags = "".join(word for word in earlier if word.startswith("-"))
        if not assignment or "n" in flags:
            return _name_or_subscript(before)
        if "i" in flags:
            return "number"
        if "=(" in flat_before:
            return "text"
        if "a" in flags.lower() or (assignment[1] in variables.arrays and "[" not in assignment[0]):
            return "array"
        return "element" if "[" in assignment[0] else "text"
    if command == "export" and "=(" not in flat_before and any(re.match(r"-\w*[aA]", word) for word in earlier):
        return "element"
    is_name = (
        command == "unset"
        or (command == "read" and not re.fullmatch(r"-\w*[dinNptu]", earlier[-1]) and not before.startswith("-"))
        or (command in ("test", "[") and earlier[-1] == "-v")
        or (command == "printf" and earlier[1:] == ["-v"])
        or (command == "wait" and earlier[-1] == "-p")
    )
    return _name_or_subscript(before) if is_name else "text"
