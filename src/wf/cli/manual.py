"""`wf docs`: the manual of the installed version."""

from __future__ import annotations

import re
from difflib import get_close_matches
from pathlib import Path
from textwrap import shorten

import click

from wf.cli.printing import say, show, show_table
from wf.errors import WfError


def _pages() -> dict[str, Path]:
    """By topic. They are inside the package in a wheel, and beside `src/` in an editable install."""
    package = Path(__file__).parents[1]
    folder = package / "manual" if (package / "manual").is_dir() else package.parents[1] / "docs"
    paths = sorted(folder.rglob("*.md"), key=lambda path: (len(path.parts), path))
    return {str(path.relative_to(folder).with_suffix("")): path for path in paths}


def _complete_topic(ctx: click.Context, param: click.Parameter, start: str) -> list[str]:
    return [topic for topic in _pages() if topic.startswith(start)]


@click.command()
@click.argument("topic", required=False, shell_complete=_complete_topic)
def docs(topic: str | None) -> None:
    """Print a page of the manual, as Markdown. Without a TOPIC, list the pages."""
    pages = _pages()
    if topic is None:
        show_table(["TOPIC", "SECTIONS"], [[name, _sections(path)] for name, path in pages.items()])
        say("\n`wf docs TOPIC` prints one. Start with `wf docs tutorial` or `wf docs workflows`.")
        return
    # A link in one page, such as ../steps.md#scripts, names a topic too.
    name = topic.lower().partition("#")[0].removeprefix("../").removesuffix(".md")
    if not (page := pages.get(name) or pages.get(f"reference/{name}")):
        raise WfError("not_found", f"The manual has no page {topic!r}. {_where_to_look(name, pages)}")
    show(page.read_text(encoding="utf-8").rstrip("\n"))


def _where_to_look(word: str, pages: dict[str, Path]) -> str:
    """A guessed topic is usually a key or a command, so name the pages in which the word is most at home."""
    texts = {topic: path.read_text(encoding="utf-8").lower() for topic, path in pages.items()}
    shares = {topic: text.count(word) / len(text) for topic, text in texts.items() if word in text}
    likely = [*get_close_matches(word, pages, cutoff=0.7), *sorted(shares, key=shares.__getitem__, reverse=True)]
    if likely:
        return f"Try: {', '.join(list(dict.fromkeys(likely))[:4])}."
    return f"There are: {', '.join(pages)}."


def _sections(page: Path) -> str:
    headings = re.findall(r"(?m)^## (?:\d+\. )?(.*)", page.read_text(encoding="utf-8"))
    return shorten(", ".join(headings).replace("`", ""), 94, placeholder=" ...")
