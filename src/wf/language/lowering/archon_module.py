"""Refuses a script that would load `archon:script`, a module that only Archon's runner provides."""

import os
import re
from collections.abc import Iterator

from wf.language.documents import Document, Where
from wf.language.lowering.scopes import Site

_MODULE = "archon:script"
# An import of types alone is erased before the script runs.
_IMPORT = r"""(?m)(?:^|;)[ \t]*(?:import|export)\b(?!\s+type\b)(?:[\w\s{},*$]*?\bfrom)?\s*["']([^"'\n]+)["']"""
_ENDINGS = ("", ".ts", ".js", "/index.ts", "/index.js")


def check_imports(site: Site, text: str, where: Where) -> None:
    for match in re.finditer(_IMPORT, text) if _MODULE in text else ():
        if match[1] == _MODULE:
            message = f"`{_MODULE}` is from a newer Archon, and wf does not provide it"
            fix = "read inputs from process.env.INPUTS_NAME, and print the result with console.log"
            site.report.refuse_new(where.inside(text, *match.span(1)), "unsupported", message, fix)


def check_imported_files(site: Site, script: str) -> None:
    """The script and what it imports, but not the other files that are frozen with it."""
    files, paths = site.scope.unit.library.files, [script]
    for path in paths:
        text = files[path].decode("utf-8-sig", errors="replace")
        check_imports(site, text, Where(Document(path, text)))
        paths += (each for each in _may_import(path, text) if each in files and each not in paths)


def _may_import(path: str, text: str) -> Iterator[str]:
    for name in re.findall(_IMPORT, text):
        if name.startswith("."):
            yield from (os.path.normpath(os.path.join(os.path.dirname(path), name + ending)) for ending in _ENDINGS)
