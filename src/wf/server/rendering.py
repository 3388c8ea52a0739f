"""Pages from templates. Every page carries its own styles and script, so a saved one is whole."""

from __future__ import annotations

import base64
import hashlib
import json
import time
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context as Variables
from markupsafe import Markup

from wf.errors import flagless
from wf.host.secrets import Masker
from wf.language.values import canonical
from wf.records import clock, traces, wording
from wf.server.view import colours, files
from wf.server.view.controls import Controls
from wf.server.view.layout import lay_out
from wf.server.view.library import status_of
from wf.server.view.markdown import markdown, plain
from wf.server.view.measurements import measurements_of, spend_of_box, spend_of_run
from wf.server.view.run_view import last_moment
from wf.server.view.timeline import critical_path

STATIC = Path(__file__).parent / "static"
STYLES = ("base.css", "pages.css", "run.css", "graph.css", "text.css", "controls.css")
SCRIPTS = (
    "morph.js",
    "access.js",
    "aim.js",
    "edges.js",
    "live.js",
    "run.js",
    "forms.js",
    "fields.js",
    "dialogs.js",
    "controls.js",
    "page.js",
)
LONGEST_TEXT = 20_000
LONGEST_LABEL = 600
"""Up to this length, an ellipsis is enough to say that a text was cut."""
NO_SECRETS = Masker({})
REASONS = {
    traces.FROM: "you picked it, or a node before it",
    traces.ALWAYS_RUN: "it has always_run",
    traces.DEFINITION: "it has been edited",
    traces.REWIND: "the rewind undoes its changes",
}
"""Those of a dry resume that do not speak for themselves on a page."""


def render(template: str, masker: Masker = NO_SECRETS, is_refresh: bool = False, **values: Any) -> str:
    """With `is_refresh`, only the part that changes. `masker` is applied to every text on the page."""
    page = (
        _environment()
        .get_template(template)
        .render({"is_export": False, **values}, masker=masker, is_refresh=is_refresh)
    )
    return page.encode(errors="replace").decode()


def compile_templates() -> None:
    """So that the first reader of a page does not wait for it."""
    for name in _environment().list_templates():
        _environment().get_template(name)


@cache
def content_policy(connect: str = "'self'") -> str:
    """Only the page's own script and styles, so that markup which got past the escaping could do nothing."""
    style, script = (
        base64.b64encode(hashlib.sha256(_joined(each).encode()).digest()).decode() for each in (STYLES, SCRIPTS)
    )
    sources = f"style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data: blob:"
    return f"default-src 'none'; {sources}; connect-src {connect}; form-action {connect}; base-uri 'none'"


@cache
def _joined(names: tuple[str, ...]) -> str:
    return "".join((STATIC / name).read_text(encoding="utf-8") for name in names)


@pass_context
def _masked(variables: Variables, value: Any) -> Any:
    return variables["masker"].mask(value) if type(value) is str else value


@pass_context
def _clip(variables: Variables, text: str, most: int = LONGEST_TEXT, keep_end: bool = False) -> str:
    """Masked before it is cut, so that no secret is cut in half."""
    masked: str = variables["masker"].mask(text)
    if len(masked) <= most:
        return masked
    if most <= LONGEST_LABEL:
        return f"{masked[:most]}…"
    notice = f"[Cut short: only the {'last' if keep_end else 'first'} {most:,} characters are shown.]"
    return f"{notice}\n…{masked[-most:]}" if keep_end else f"{masked[:most]}…\n{notice}"


@pass_context
def _markdown(variables: Variables, text: str, pictures: dict[str, str] | None = None, path: str = "") -> Markup:
    return markdown(text, variables["masker"], pictures, path)


@pass_context
def _terminal(variables: Variables, text: str) -> Markup:
    return colours.terminal(text, variables["masker"])


def _size(count: int) -> str:
    if count < 1000:
        return f"{count} B"
    return f"{count / 1000:.1f} kB" if count < 1_000_000 else f"{count / 1_000_000:.1f} MB"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("wf.server"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_masked,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(
        answered_by=wording.answered_by,
        canonical=canonical,
        clip=_clip,
        diff_lines=colours.diff_lines,
        duration=lambda seconds: wording.duration(max(seconds, 0) * 1000),
        epoch=clock.epoch_seconds,
        flagless=flagless,
        iso=clock.iso,
        markdown=_markdown,
        number="{:,}".format,
        plain=plain,
        pretty=lambda value: json.dumps(value, ensure_ascii=False, indent=2),
        reason=lambda name: REASONS.get(name, name),
        # Markup, because a link has to keep working even if it spells a secret.
        segment=lambda text, safe="": Markup(quote(text, safe=safe, errors="replace")),
        size=_size,
        skip_cause=wording.skip_cause,
        some_of=wording.some_of,
        spend=spend_of_run,
        terminal=_terminal,
        text=lambda data: data.decode(errors="replace"),
    )
    environment.globals.update(
        LONGEST_DOCUMENT=files.LONGEST_DOCUMENT,
        MOST_FILES=files.MOST_FILES,
        LONGEST_TEXT=LONGEST_TEXT,
        clock=time.time,
        content_policy=content_policy,
        controls_of=Controls,
        critical_path=critical_path,
        last_moment=last_moment,
        lay_out=lay_out,
        measurements_of=measurements_of,
        script=Markup(_joined(SCRIPTS)),
        spend_of_box=spend_of_box,
        status_of=status_of,
        style=Markup(_joined(STYLES)),
    )
    return environment
