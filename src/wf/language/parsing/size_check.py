"""Refuses a file that is plainly past a limit, before it is parsed.

The parser can only stop once it reaches a limit, which takes it 16 s for 50,000 nodes and 40 s for a million values.
This blanks out comments and free text and counts what is left. The counts err low, so no valid file is refused, and
the parser checks every file that passes.
"""

import re
from collections.abc import Sequence

from wf.language import limits
from wf.language.documents import UnreadableError

_SHORTEST_NODE = len("{id: a,bash: a}")
_FREE_TEXT = r"""(?mx)
    (?<![^\s\[{,:]) (?:
        "(?!\w{1,10}"\ *:) (?:[^"\\]++|\\[\s\S])*+ "?     # quoted, unless it is a short key
      | '(?!\w{1,10}'\ *:) [^']*+ (?:''[^']*+)*+ '?
      | \#.*
      | [|>][-+0-9]{0,2} \ *+ (?:\#.*)? \n (?:\ *+\n)*+ (\ +) .* (?:\n (?:\1.*|\ *+$))*+
    )
"""
# A plain value in block style, with the more deeply indented lines that continue it.
_PLAIN_VALUE = r"""(?mx)
    ^(\ *+)(?:(-\ ))?+ ([\w-]++:) \ ++ (?![\[{&!]) (?:\S.*)? (?:\n++ \1 (?(2)\ \ ) \ .*)*+
"""
_MODE_KEYS = "prompt|command|bash|script|loop|loop_group|approval|cancel|wait|include|workflow"
_LEVELS = rf"{{{limits.YAML_DEPTH + 1}}}"
_NESTING = rf"""(?mx)
    ^\ *+ (?: (?:-\ ){_LEVELS} | (?:-\ )*+ (?:[\w-]++:\ ++)?+ (?: \[\ *+ | \{{\ *+"?\w++"?:\ *+ ){_LEVELS} )
"""
_QUICKLY_PARSED = 50_000


def refuse_oversized(text: str) -> None:
    if len(text) > _QUICKLY_PARSED and re.search(_NESTING, text) and re.search(_NESTING, _outline(text)):
        raise UnreadableError("limit", limits.TOO_DEEP, "flatten it, or move the data into a file of its own")
    if len(text) < limits.NODES * _SHORTEST_NODE:
        return
    if text.count("id") <= limits.NODES and sum(map(text.count, ",:-")) <= limits.YAML_VALUES:
        return
    outline = _outline(text)
    if _count_nodes(outline) > limits.NODES:
        raise UnreadableError("limit", limits.TOO_MANY_NODES, "use `fan_out`, or split it into child workflows")
    if max(outline.count(","), outline.count(": "), outline.count("- ")) > limits.YAML_VALUES:
        raise UnreadableError("limit", limits.TOO_MANY_VALUES, "move the data into a file of its own")


def too_many_nodes(texts: Sequence[tuple[str, int]]) -> bool:
    """Whether files, each included some number of times, plainly add up to more nodes than the limit."""
    if sum(text.count("id") * uses for text, uses in texts) <= limits.NODES:
        return False
    return sum(_count_nodes(_outline(text)) * uses for text, uses in texts) > limits.NODES


def _outline(text: str) -> str:
    return re.sub(_PLAIN_VALUE, _without_value, re.sub(_FREE_TEXT, "_", text))


def _count_nodes(outline: str) -> int:
    return min(_count_keys("id", outline), _count_keys(_MODE_KEYS, outline))


def _without_value(match: re.Match[str]) -> str:
    is_nested_block = match[0].partition("\n")[0].rstrip().endswith(":")
    return match[0] if is_nested_block else f"{match[1]}{match[2] or ''}{match[3]} _"


def _count_keys(names: str, outline: str) -> int:
    return len(re.findall(rf"""(?<![\w-])(?:{names})["']?:""", outline))
