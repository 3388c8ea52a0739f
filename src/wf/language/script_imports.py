"""The files that a named script needs beside it once it runs from a frozen copy.

The scan is lexical and errs towards copying: modules that it imports, and files that it names in quotes. If it asks
where it is, so do the folders and globs that it names.
"""

import glob
import os
import re
from collections.abc import Callable, Iterator
from itertools import islice

from wf.language.parsing.tree import UnreadableError

_CODE = (".py", ".ts", ".tsx", ".mts", ".js", ".mjs", ".cjs")
_QUOTED_PATH = r"""["'`](\.{0,2}[\w@.][\w@. /-]{0,200})["'`]"""
_QUOTED_GLOB = r"""["'`]([\w@./-]{0,200}\*[\w@./*-]{0,200})["'`]"""
_ASKS_WHERE_IT_IS = r"__file__|__dirname|import\.meta"
_PYTHON_IMPORT = r"(?m)^[ \t]*(?:from[ ]+([\w.]+)[ ]+)?import[ ]+(\([^)]*\)|.*)"
_MODULE_ENDINGS = ("", ".ts", ".tsx", ".js", ".mjs", ".json", "/index.ts", "/index.js")
_MOST_FILES = 2000


def files_used_by(script: str, read: Callable[[str], bytes]) -> list[str]:
    found = {script: None}
    unscanned = [script]
    while unscanned:
        path = unscanned.pop()
        for candidate in _candidates(path, read(path).decode(errors="replace"), os.path.dirname(script)):
            candidate = os.path.normpath(candidate)
            if candidate in found or len(found) >= _MOST_FILES or not os.path.isfile(candidate):
                continue
            try:
                read(candidate)
            except UnreadableError:
                continue
            found[candidate] = None
            if candidate.endswith(_CODE):
                unscanned.append(candidate)
    return sorted(found.keys() - {script})


def _candidates(path: str, text: str, script_folder: str) -> Iterator[str]:
    folder = os.path.dirname(path)
    quoted = [name for name in dict.fromkeys(re.findall(_QUOTED_PATH, text)) if ".env" not in name]
    for name in quoted:
        endings = _MODULE_ENDINGS if name.startswith(("./", "../")) else ("",)
        yield from (os.path.join(folder, name + ending) for ending in endings)
        if name.endswith(".js"):
            yield os.path.join(folder, name.removesuffix(".js") + ".ts")
    if re.search(_ASKS_WHERE_IT_IS, text):
        patterns = [*re.findall(_QUOTED_GLOB, text), *(f"{name}/**" for name in quoted if name.strip("./"))]
        yield from islice(_matches_below(folder, patterns), _MOST_FILES)
    if path.endswith(".py"):
        # Python reaches other folders through `sys.path`, so a folder that it names is searched too.
        named = (os.path.join(folder, name) for name in quoted)
        shared = os.path.join(script_folder, "..", "..", ".shared")
        search = [folder, script_folder, shared, *filter(os.path.isdir, named)]
        for source, names in re.findall(_PYTHON_IMPORT, text):
            yield from _python_modules(source, re.findall(r"[\w.]+", names), folder, search)


def _matches_below(folder: str, patterns: list[str]) -> Iterator[str]:
    for pattern in patterns:
        if not pattern.startswith("/") and ".." not in pattern and "node_modules" not in pattern:
            matches = glob.iglob(os.path.join(glob.escape(folder), pattern), recursive=True)
            yield from (match for match in matches if "__pycache__" not in match)


def _python_modules(source: str, names: list[str], folder: str, search: list[str]) -> Iterator[str]:
    if dots := len(source) - len(source.lstrip(".")):
        search = [os.path.join(folder, *[".."] * (dots - 1))]
    for name in names or [""]:
        steps = [step for step in f"{source}.{name}".split(".") if step]
        for base in search:
            for length in range(1, len(steps) + 1):
                module = os.path.join(base, *steps[:length])
                yield from (module + ".py", os.path.join(module, "__init__.py"))
