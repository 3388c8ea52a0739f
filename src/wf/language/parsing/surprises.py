"""Unquoted values that are valid YAML, but that YAML reads otherwise than their author is likely to."""

import re
from collections.abc import Sequence
from typing import Any

from wf.language.plan import Json
from wf.language.values import canonical

_CODE_KEYS = ("bash", "until_bash", "script", "setup")
_PROSE_KEYS = ("prompt", "systemPrompt", "message", "gate_message", "attention", "cancel", "input")
_DATA_KEYS = ("env", "with", "inputs", "items")
_HASH_IN_A_SENTENCE = re.compile(r" #\w")


def surprise_in(event: Any, value: Json, text: str, keys: Sequence[str]) -> tuple[str, str] | None:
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


def is_declared_a_number(document: Json, keys: Sequence[str]) -> bool:
    """Whether the keys lead into an input whose `type` says that `0.50` is meant as the number that it is."""
    try:
        return keys[0] == "inputs" and "number" in document["inputs"][keys[1]]["type"]
    except (LookupError, TypeError):
        return False
