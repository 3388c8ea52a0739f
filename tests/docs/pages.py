"""The manual as a Markdown parser sees it."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).resolve().parents[2]
SKILL = ROOT / "src/wf/runs/authoring/skill.md"
PAGES = [ROOT / "README.md", SKILL, *sorted((ROOT / "docs").rglob("*.md"))]
FILE_COMMENT = re.compile(r"(?:#|//|<!--) ([\w./~-]+\.\w+)(?: -->)?\n")


class Block(NamedTuple):
    page: Path
    line: int
    language: str
    text: str

    @property
    def file(self):
        """The file that a comment on its first line names."""
        named = FILE_COMMENT.match(self.text)
        return named and named[1].removeprefix("~/")

    def __str__(self):
        return f"{name_of(self.page)}:{self.line}"


def name_of(page):
    return str(page.relative_to(ROOT))


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def blocks(page, *languages):
    found = [Block(page, each.map[0] + 1, each.info, each.content) for each in tokens(page) if each.type == "fence"]
    return [block for block in found if not languages or block.language in languages]


def inline(page, *types):
    return [child for token in tokens(page) for child in token.children or () if child.type in types]


def anchors(page):
    """Those that GitHub gives the page's headings."""
    found = set()
    for opening, heading in zip(tokens(page), tokens(page)[1:], strict=False):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            anchor = first = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            repeats = 0
            while anchor in found:
                repeats += 1
                anchor = f"{first}-{repeats}"
            found.add(anchor)
    return found
