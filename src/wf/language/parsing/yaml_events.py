"""Builds a `Tree` from ruamel's parser events, by the YAML 1.2 core schema, stopping as soon as a limit is passed.

It also notes each *misread*: an unquoted value that YAML reads otherwise than its author likely meant, such as `1.10`.
"""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.reader import ReaderError

from wf.language import limits
from wf.language.documents import Marks, Tree, UnreadableError
from wf.language.plan import Json
from wf.language.values import canonical, join_surrogates

_WORDS: dict[str, Json] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = r"([-+]?[0-9]+)|(0o[0-7]+|0x[0-9a-fA-F]+)|[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?"
_LONGEST_NUMBER = 300
# Text pasted from a web page has them in its indentation, after a key or after a list's dash.
_NO_BREAK_AS_SYNTAX = "(?:[a-z_][\\w-]*:|-)?\u00a0"
_CORE_TAG = "tag:yaml.org,2002:"
_CORE_TYPES = ("str", "int", "float", "bool", "null", "seq", "map")
_CODE_KEYS = ("bash", "until_bash", "script", "setup")
_PROSE_KEYS = ("prompt", "systemPrompt", "message", "gate_message", "attention", "cancel", "input")
_DATA_KEYS = ("env", "with", "inputs", "items")
_HASH_IN_A_SENTENCE = re.compile(r" #\w")


class _Built(NamedTuple):
    """A finished value, with what it adds to the limits wherever an alias repeats it."""

    value: Json
    marks: Marks
    values: int
    characters: int
    height: int


class _Open:
    """A list or mapping whose end has not been read yet."""

    __slots__ = ("anchor", "characters_before", "height", "key", "marks", "merges", "offset", "value", "values_before")

    def __init__(self, event: Any, values_before: int, characters_before: int) -> None:
        self.value: Any = {} if isinstance(event, events.MappingStartEvent) else []
        self.marks: Any = type(self.value)()
        self.offset: int = event.start_mark.index
        self.anchor: str | None = event.anchor
        self.key: tuple[str, int] | None = None
        self.merges = False
        self.values_before, self.characters_before, self.height = values_before, characters_before, 0


class _Builder:
    def __init__(self, text: str) -> None:
        self.text = text
        self.misreads: list[tuple[list[str], tuple[str, str, int]]] = []
        self.open: list[_Open] = []
        self.anchors: dict[str, _Built] = {}
        self.duplicates: list[tuple[str, int]] = []
        self.values = self.characters = 0
        self.root: tuple[Json, Marks] | None = None

    def take(self, event: Any) -> None:
        if isinstance(event, events.ScalarEvent):
            value, offset = _scalar(event), event.start_mark.index
            if event.anchor:
                self.anchors[event.anchor] = _Built(value, offset, 1, len(event.value), 0)
            if not event.style and not self._awaits_key():
                self._note_misread(event, value)
            if value == "<<" and not event.style and event.ctag is None and self._awaits_key():
                self.open[-1].merges = True
            self._count(1, len(event.value), 0, offset)
            self._attach(value, offset, 0, offset)
        elif isinstance(event, events.CollectionStartEvent):
            _check_tag(event)
            opened = _Open(event, self.values, self.characters)
            self._count(1, 0, 1, opened.offset)
            self.open.append(opened)
        elif isinstance(event, events.CollectionEndEvent):
            self._close(self.open.pop())
        elif isinstance(event, events.AliasEvent):
            self._repeat(event.anchor, event.start_mark.index)

    def _note_misread(self, event: Any, value: Json) -> None:
        keys = [each.key[0] for each in self.open if each.key]
        if keys and (found := _misread_in(event, value, self.text, keys)):
            self.misreads.append((keys, (*found, event.start_mark.index)))

    def _awaits_key(self) -> bool:
        return bool(self.open) and self.open[-1].key is None and type(self.open[-1].value) is dict

    def _count(self, values: int, characters: int, height: int, offset: int) -> None:
        self.values += 0 if self._awaits_key() else values
        self.characters += characters
        if self.values > limits.YAML_VALUES:
            raise UnreadableError("limit", limits.TOO_MANY_VALUES, "move the data into a file of its own", offset)
        if self.characters > limits.YAML_CHARACTERS:
            message = f"the file is over the limit of {limits.YAML_CHARACTERS >> 20} MiB of text, with aliases expanded"
            raise UnreadableError("limit", message, "move the repeated text into a command or script file", offset)
        if len(self.open) + height > limits.YAML_DEPTH:
            raise UnreadableError(
                "limit", limits.TOO_DEEP, "flatten it, or move the data into a file of its own", offset
            )

    def _close(self, closed: _Open) -> None:
        if closed.merges:
            _merge(closed)
        marks, height = (closed.offset, closed.marks), closed.height + 1
        if closed.anchor:
            size = self.values - closed.values_before, self.characters - closed.characters_before
            self.anchors[closed.anchor] = _Built(closed.value, marks, *size, height)
        self._attach(closed.value, marks, height, closed.offset)

    def _repeat(self, anchor: str, offset: int) -> None:
        if (built := self.anchors.get(anchor)) is None:
            fix = f"define `&{anchor}` above and outside this value, or quote text that starts with `*`"
            raise UnreadableError("yaml_syntax", f"the alias `*{anchor}` has no anchor", fix, offset)
        self._count(built.values, built.characters, built.height, offset)
        self._attach(built.value, built.marks, built.height, offset)

    def _attach(self, value: Json, marks: Marks, height: int, offset: int) -> None:
        if not self.open:
            if self.root is None or self.root[0] is None:
                self.root = value, marks
            elif value is not None:
                raise UnreadableError("yaml_syntax", "the file holds several documents", "remove the `---`", offset)
            return
        parent = self.open[-1]
        if height > parent.height:
            parent.height = height
        if type(parent.value) is list:
            parent.value.append(value)
            parent.marks.append(marks)
        elif parent.key is not None:
            key, key_offset = parent.key
            if key in parent.value:
                self.duplicates.append(parent.key)
            # An empty value has no place of its own: the parser puts it at the next token.
            parent.value[key], parent.marks[key] = value, (key_offset, key_offset if value is None else marks)
            parent.key = None
        elif height:
            fix = "put text that starts with `{` or `[` in quotes"
            raise UnreadableError("yaml_syntax", "a key cannot be a list or a mapping", fix, offset)
        else:
            parent.key = canonical(value), offset


def _merge(mapping: _Open) -> None:
    """Apply `<<: *defaults`. Keys written in place win, then the earlier of several sources."""
    merged, (key_offset, marks) = mapping.value.pop("<<"), mapping.marks.pop("<<")
    for source, source_marks in zip(merged, marks[1], strict=True) if isinstance(merged, list) else [(merged, marks)]:
        if not isinstance(source, dict):
            raise UnreadableError("yaml_syntax", "`<<` merges only mappings", "write `<<: *anchor`", key_offset)
        for key in source:
            if key not in mapping.value:
                mapping.value[key], mapping.marks[key] = source[key], source_marks[1][key]


def _check_tag(event: Any) -> str | None:
    if event.ctag is None:
        return None
    tag: str = event.tag
    if tag.removeprefix(_CORE_TAG) not in _CORE_TYPES:
        message = f"YAML reads `{tag.replace(_CORE_TAG, '!!')}` as a tag, and wf has no use for it"
        raise UnreadableError("yaml_syntax", message, "put text that starts with `!` in quotes", event.start_mark.index)
    return tag.removeprefix(_CORE_TAG)


def _scalar(event: Any) -> Json:
    text: str = event.value
    tag = _check_tag(event)
    if tag == "str" or (event.style and not tag):
        if event.style == ">":
            return text.replace("\a", "")  # ruamel marks each fold with a bell
        return text if text.isascii() else join_surrogates(text)
    if "\u00a0" in text and re.match(_NO_BREAK_AS_SYNTAX, text):
        raise _no_break_space(event.start_mark.index + text.index("\u00a0"))
    if text in _WORDS:
        return _WORDS[text]
    if text[0] in "+-.0123456789" and len(text) <= _LONGEST_NUMBER and (match := re.fullmatch(_NUMBER, text)):
        if match[1] or match[2]:
            return int(text, 10 if match[1] else 0)
        if math.isfinite(number := float(text)):
            return number
    return text


def _no_break_space(offset: int) -> UnreadableError:
    message = "this is a no-break space (U+00A0), which YAML reads as a letter"
    return UnreadableError("yaml_syntax", message, "replace it with an ordinary space, or quote the text", offset)


def parse_yaml(text: str) -> Tree:
    """Raises UnreadableError."""
    builder = _Builder(text)
    try:
        for event in YAML(typ="safe", pure=True).parse(text):
            builder.take(event)
    except ReaderError as error:
        message = f"the file holds the control character U+{error.character:04X}"
        raise UnreadableError("yaml_syntax", message, "remove it, or use an escape", error.position) from None
    except MarkedYAMLError as error:
        raise _explain(error, text) from None
    # ruamel lets the last three through for an unknown %YAML version and for an escape beyond Unicode.
    except (YAMLError, AssertionError, ValueError, OverflowError) as error:
        raise UnreadableError("yaml_syntax", f"invalid YAML: {error}", "check its directives and escapes") from None
    value, marks = builder.root or (None, 0)
    misreads = tuple(misread for keys, misread in builder.misreads if not _is_declared_a_number(value, keys))
    return Tree(value, marks, builder.duplicates, misreads)


def _explain(error: MarkedYAMLError, text: str) -> UnreadableError:
    problem, context = error.problem or "", error.context or ""
    unclosed = "end of stream" in problem or "stream end" in problem or "simple key" in context
    mark = (unclosed and error.context_mark) or error.problem_mark or error.context_mark
    offset = mark.index if mark else 0
    line = text[text.rfind("\n", 0, offset) + 1 : offset + 1]
    if "\t" in line[: len(line) - len(line.lstrip())] or line.endswith("\t"):
        return UnreadableError("yaml_syntax", "YAML does not allow a tab here", "replace tabs with spaces", offset)
    # A key that such a space joins to its value only breaks the line below.
    line_above = text.rfind("\n", 0, max(text.rfind("\n", 0, offset), 0)) + 1
    if pasted := re.compile(f"(?m)^[ -]*{_NO_BREAK_AS_SYNTAX}").search(text, line_above, offset + 40):
        return _no_break_space(pasted.end() - 1)
    if text.startswith("```", offset):
        return UnreadableError("yaml_syntax", "this is a Markdown code fence, not YAML", "remove the line", offset)
    if "\u00a0" in line:
        fix = "the line holds a no-break space (U+00A0): replace it with an ordinary space"
    elif "mapping values are not allowed" in problem:
        fix = "put a value that holds `: ` in quotes or in a `|` block, and check the indentation"
    elif "escape" in problem:
        fix = "use single quotes or a `|` block, where a backslash is plain text"
    elif "quoted scalar" in context:
        fix = "close the quote"
    elif "flow" in context:
        fix = "close the bracket, and quote values that hold `,`, `[`, `]`, `{` or `}`"
    else:
        fix = "check the indentation, and quote a value that starts with a quote or other punctuation"
    return UnreadableError("yaml_syntax", f"invalid YAML: {problem} {context}".strip(), fix, offset)


def _misread_in(event: Any, value: Json, text: str, keys: Sequence[str]) -> tuple[str, str] | None:
    """A message and a fix. `event` is the parser's, and `keys` lead from the top of the file to the value."""
    key = keys[-1]
    if not isinstance(value, str):
        is_data = any(each in keys for each in _DATA_KEYS) and "output_format" not in keys
        if is_data and type(value) in (int, float) and (spelled := canonical(value)) != event.value:
            return f"YAML reads `{event.value}` as the number {spelled}", f"put it in quotes, or write {spelled}"
    elif key in _CODE_KEYS and event.end_mark.line > event.start_mark.line:
        return "YAML joins these lines into one, with spaces", f"write `{key}: |`, or `{key}: >` to join them"
    elif key in _PROSE_KEYS and _HASH_IN_A_SENTENCE.match(text, event.end_mark.index):
        return "YAML drops the `#` and the rest of this line as a comment", "put the text in quotes or in a `|` block"
    return None


def _is_declared_a_number(document: Json, keys: Sequence[str]) -> bool:
    """Whether the keys lead into an input whose `type` says that `0.50` is meant as the number that it is."""
    try:
        return keys[0] == "inputs" and "number" in document["inputs"][keys[1]]["type"]
    except (LookupError, TypeError):
        return False
