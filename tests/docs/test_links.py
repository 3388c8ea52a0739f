from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, ROOT, anchors, inline, name_of


def local_links(page):
    """Each as its text, the file that it leads to, and its anchor."""
    for token in inline(page, "link_open", "image"):
        link = token.attrs.get("href") or token.attrs["src"]
        parts = urlsplit(link)
        if not parts.scheme:
            yield link, (page.parent / unquote(parts.path)).resolve() if parts.path else page, parts.fragment


def broken_links(page):
    return [
        link
        for link, target, anchor in local_links(page)
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target))
    ]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_and_anchors_resolve(page):
    assert broken_links(page) == []


def test_every_page_is_linked_from_another():
    linked = {target for page in PAGES for _, target, _ in local_links(page) if target != page}
    assert set(PAGES) - linked <= {ROOT / "README.md"}


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# `with`, twice\n# `with`, twice\n[a](#with-twice-1) [b](#with) [c](gone.md) ![d](gone.png)")
    assert broken_links(page) == ["#with", "gone.md", "gone.png"]
