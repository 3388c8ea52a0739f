"""Markdown as HTML that loads nothing and runs nothing. Raw HTML stays text."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import TYPE_CHECKING
from urllib.parse import unquote

from markupsafe import Markup

from wf.host.secrets import Masker
from wf.server.view import colours

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

BARE_DIFF = re.compile(r"^(?:diff --git |--- .*\n\+\+\+ )", re.MULTILINE)
PAGES_OWN_HEADINGS = 3


def markdown(text: str, masker: Masker, pictures: Mapping[str, str] | None = None, path: str = "") -> Markup:
    """`pictures` has `data:` URIs by path, and `path` is the text's own among them. Any other image is only named."""
    text = masker.mask(text)
    if "\x1b" in text:
        return Markup("<pre>{}</pre>").format(colours.terminal(text, masker))
    if "```" not in text and (diff := BARE_DIFF.search(text)):  # As Markdown, + and - would be the same bullet.
        text = f"{text[: diff.start()]}\n```diff\n{text[diff.start() :]}"
    parser, unused = _parser(), dict(pictures or {})
    tokens = parser.parse(text)
    for block in tokens:
        if block.type in ("heading_open", "heading_close"):
            block.tag = f"h{min(int(block.tag[1]) + PAGES_OWN_HEADINGS, 6)}"
        if alignment := block.attrs.pop("style", None):  # The page's policy allows no style attribute.
            block.attrs["class"] = str(alignment).replace("text-align:", "to-")
        for token in block.children or ():
            if token.type == "image":
                _place_image(token, unused, posixpath.dirname(path))
            elif token.type == "link_open":
                _limit_link(token)
            token.content = masker.mask(token.content)  # Backslashes and entities may have hidden a secret.
    return Markup(parser.renderer.render(tokens, parser.options, {}))


@lru_cache(maxsize=1000)
def plain(text: str) -> str:
    """Its words on one line, without the markup. The list of runs asks for the same ones at each refresh."""
    blocks = (block.children or [block] for block in _parser().parse(text))
    lines = ("".join(" " if part.tag == "br" else part.content for part in parts) for parts in blocks)
    return " ".join(" ".join(lines).split())


def _place_image(token: Token, unused: dict[str, str], folder: str) -> None:
    """A picture is drawn once, so that a short text cannot make a huge page."""
    source = unquote(str(token.attrs["src"]))
    if picture := unused.pop(posixpath.normpath(posixpath.join(folder, source)), None):
        token.attrs["src"] = picture
    else:
        token.type, token.content = "text", f"[Image not shown: {token.content} ({source})]"


def _limit_link(token: Token) -> None:
    """A relative link would lead into the console, and not to the file that was meant."""
    address = str(token.attrs["href"])
    token.attrs = {"title": address}
    if address.lower().startswith(("http://", "https://", "mailto:")):
        token.attrs |= {"href": address, "target": "_blank", "rel": "noopener noreferrer"}


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    options = {"html": False, "breaks": True, "highlight": lambda text, language, _: str(colours.code(text, language))}
    # A link's definition is drawn as nothing, so it could carry words past a reviewer.
    return MarkdownIt("commonmark", options).enable(["table", "strikethrough"]).disable("reference")
