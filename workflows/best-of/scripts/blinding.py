"""Removes from a text what would tell a judge who wrote it."""

import os
import re

NAME = "[name]"
_VENDORS = (
    r"(?:(?:github|google)[ -]?)?(?:copilot|gemini)", "anthropic", "claude", "openai", "chatgpt", "codex", "opencode",
    "deepmind", "deepseek", "mistral", "qwen", r"gpt(?=[ -]?\d)", "sonnet", "opus", "haiku",
)  # fmt: skip
# What follows a name gives it away as well: "[name] Code", "[name]-5-6", "[name].ai".
_SUFFIX = (
    r"(?:[ _-](?:code|cli|opus|sonnet|haiku|pro|flash|mini|codex)(?![a-z])|[ .-]?\d+o?|\.(?:com|ai)\b(?:/[\w/-]*)?)*"
)
# A name counts at the start of a word or of a hump, so that `askClaude` has one and `encodeXml` has none.
_STARTS, _ENDS = r"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))", r"(?![a-z])"
# Only whole lines go, and none that could hold a statement: no code may be hidden from the judges.
_ATTRIBUTION = re.compile(
    r"(?!-(?!- ))\+?[ \t#/*;%<!>🤖-]*"
    r"(?:(?:co-authored|authored|signed-off|assisted|generated)-by:"
    r"|(?:generated|written|created|authored|made) (?:with|by|using) \W{0,3}name\])"
    r"(?:[\w \t.,'@+:/<>\[\]-]|(?<=[ \]])\([\w .:/\[\]-]*\))*(?:\*/ *)?\r?",
    re.IGNORECASE,
)


class Blinder:
    def __init__(self, agents, workspaces=()):
        """`agents` have a provider and a model, and `workspaces` a worktree, a branch, a run and a commit."""
        own = {agent[key] for agent in agents for key in ("provider", "model") if agent[key]}
        names = "|".join([*map(re.escape, sorted(own, key=len, reverse=True)), *_VENDORS])
        self._names = re.compile(f"{_STARTS}(?i:(?:{names}){_SUFFIX}){_ENDS}")
        self._places = {}
        for each in workspaces:
            self._places |= {
                each["worktree"]: "[worktree]",
                os.path.basename(each["worktree"]): "[worktree]",
                each["branch"]: "[branch]",
                **dict.fromkeys((each["run"], each["run"][:8], each["commit"], each["commit"][:7]), "[id]"),
            }

    def __call__(self, text):
        for place in sorted(self._places, key=len, reverse=True):
            text = text.replace(place, self._places[place])
        lines = self._names.sub(NAME, text).split("\n")
        return "\n".join(line for line in lines if not _ATTRIBUTION.fullmatch(line))


def quoted(text):
    """With a mark on every line, a text cannot pass for the end of the tag that it is in."""
    return "\n".join(f"| {line}" for line in text.splitlines())
