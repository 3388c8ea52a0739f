"""Expands `{a,b}` in a file pattern. Models write it freely, and neither the SDK's glob nor grep knows it."""

import re

from anthropic.lib.tools import ToolError

_MOST_PATTERNS = 100
_CHOICE = re.compile(r"\{([^{}]*,[^{}]*)\}")
_SINGLE = re.compile(r"\{([^{}]*)\}")


def expand_braces(pattern: str) -> list[str]:
    """Braces without a comma may be a choice of one, or part of a name such as `{{project}}`, so both are tried."""
    patterns = [pattern]
    while any(map(_CHOICE.search, patterns)):
        patterns = list(dict.fromkeys(chosen for each in patterns for chosen in _choices(each)))
        if len(patterns) > _MOST_PATTERNS:
            raise ToolError(f"the braces make more than {_MOST_PATTERNS} patterns; use fewer")
    return list(dict.fromkeys([*patterns, *(_SINGLE.sub(r"\1", each) for each in patterns)]))


def _choices(pattern: str) -> list[str]:
    found = _CHOICE.search(pattern)
    if found is None:
        return [pattern]
    return [pattern[: found.start()] + choice + pattern[found.end() :] for choice in found[1].split(",")]
