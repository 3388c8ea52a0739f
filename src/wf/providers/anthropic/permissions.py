"""`allowed_tools` and `denied_tools`. A rule that cannot be enforced narrows what is allowed, and says so."""

import re
import shlex
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from typing import NamedTuple

# Words and inert quotes only: nothing that chains, redirects, substitutes or expands to other words.
_SIMPLE_COMMAND = re.compile(r"""(?:[\w@%+=:,./~^ \t-]|'[^']*'|"[^"$`\\]*")++""")


class _Rule(NamedTuple):
    written: str
    name: str
    pattern: str | None

    @classmethod
    def parse(cls, written: str) -> "_Rule":
        name, bracket, rest = written.strip().partition("(")
        pattern = rest.removesuffix(")").strip()
        name = re.sub(r"[^\w*-]", "_", name.strip().lower(), flags=re.ASCII)
        return cls(written, name, pattern if bracket and pattern != "*" else None)

    def covers(self, tool: str) -> bool:
        whole_server = self.name.startswith("mcp__") and self.name.count("__") == 1
        return fnmatchcase(tool.lower(), f"{self.name}__*" if whole_server else self.name)


class Permissions:
    def __init__(self, allowed: Iterable[str] | None, denied: Iterable[str]) -> None:
        self._allowed = [_Rule.parse(rule) for rule in (("*",) if allowed is None else allowed)]
        self._denied = [_Rule.parse(rule) for rule in denied]

    def offers(self, tool: str) -> bool:
        if any(rule.covers(tool) for rule in self._denied):
            return False
        return any(rule.covers(tool) and (rule.pattern is None or tool == "Bash") for rule in self._allowed)

    def command_patterns(self) -> list[str] | None:
        """None if Bash may run anything."""
        patterns = [rule.pattern for rule in self._allowed if rule.covers("Bash")]
        return None if None in patterns else [pattern for pattern in patterns if pattern is not None]

    def allows_command(self, command: str) -> bool:
        patterns = self.command_patterns()
        if patterns is None or command.strip() in (pattern for pattern in patterns if "*" not in pattern):
            return True
        if not _SIMPLE_COMMAND.fullmatch(command.strip()):
            return False
        words = shlex.join(shlex.split(command))
        return any(_matches(words, pattern) for pattern in patterns)

    def warnings(self, tools: list[str]) -> Iterator[str]:
        for rule in self._allowed:
            covered = [tool for tool in tools if rule.covers(tool)]
            if not covered:
                yield f"allowed_tools names {rule.written}, which this provider does not have"
            elif rule.pattern is not None and covered != ["Bash"]:
                yield f"allowed_tools: {rule.written} allows nothing, because only Bash takes a pattern"
        for rule in self._denied:
            # A shell has endless ways to spell a command, so a list of forbidden ones would only look like a guard.
            if rule.pattern is not None and any(rule.covers(tool) for tool in tools):
                yield f"denied_tools: {rule.written} denies the whole tool; list what may run in allowed_tools instead"


def _matches(command: str, pattern: str) -> bool:
    """`git:*` and `git *` both mean `git` with any arguments, or none."""
    pattern = re.sub(r"[?[]", r"[\g<0>]", pattern)  # only `*` is a wildcard
    if pattern.endswith((":*", " *")):
        return fnmatchcase(f"{command} ", f"{pattern[:-2]} *")
    return fnmatchcase(command, pattern)
