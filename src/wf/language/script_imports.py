"""The files that a named script needs beside it once it runs from a frozen copy.

The scan is lexical and errs towards copying: modules that it imports, and files that it names in quotes. If it asks
where it is, so do the folders and globs that it names.
"""

import glob
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

from wf.language.documents import UnreadableError
from wf.language.limits import FILES_BESIDE_A_SCRIPT

_CODE = (".py", ".ts", ".tsx", ".mts", ".js", ".mjs", ".cjs")
_QUOTED_PATH = r"""["'`](\.{0,2}[\w@.][\w@. /-]{0,200})["'`]"""
_QUOTED_GLOB = r"""[Gg]lob\w{0,8}\([^\n]{0,200}?["'`]([\w@./-]{0,200}\*[\w@./*-]{0,200})["'`]"""
_ASKS_WHERE_IT_IS = r"__file__|__dirname|import\.meta"
_PYTHON_IMPORT = r"(?m)^[ \t]*(?:from[ ]+([\w.]+)[ ]+)?import[ ]+(\([^)]*\)|.*)"
_MODULE_ENDINGS = ("", ".ts", ".tsx", ".js", ".mjs", ".json", "/index.ts", "/index.js")


def files_used_by(script: str, read: Callable[[str], bytes]) -> list[str]:
    found = {script: None}
    named: list[Iterator[str]] = []
    listed: list[Iterator[str]] = []

    def scan(path: str) -> None:
        text = read(path).decode(errors="replace")
        named.append(_candidates(path, text, os.path.dirname(script)))
        if re.search(_ASKS_WHERE_IT_IS, text):
            listed.append(_listed_beside(path, text))

    scan(script)
    # A large folder of data must not use up the limit before the modules have been found.
    while (named or listed) and len(found) <= FILES_BESIDE_A_SCRIPT:
        waiting = named or listed
        if (candidate := next(waiting[-1], None)) is None:
            waiting.pop()
        elif (candidate := os.path.normpath(candidate)) not in found and os.path.isfile(candidate):
            with suppress(UnreadableError):
                read(candidate)
                found[candidate] = None
                if candidate.endswith(_CODE):
                    scan(candidate)
    return sorted(found.keys() - {script})


def _quoted_names(text: str) -> list[str]:
    return [name for name in dict.fromkeys(re.findall(_QUOTED_PATH, text)) if ".env" not in name]


def _candidates(path: str, text: str, script_folder: str) -> Iterator[str]:
    folder, quoted = os.path.dirname(path), _quoted_names(text)
    for name in quoted:
        endings = _MODULE_ENDINGS if name.startswith(("./", "../")) else ("",)
        yield from (os.path.join(folder, name + ending) for ending in endings)
        if name.endswith(".js"):
            yield os.path.join(folder, name.removesuffix(".js") + ".ts")
    if path.endswith(".py"):
        # Python reaches other folders through `sys.path`, so a folder that it names is searched too.
        named = (os.path.join(folder, name) for name in quoted)
        shared = os.path.join(script_folder, "..", "..", ".shared")
        search = [folder, script_folder, shared, *filter(os.path.isdir, named)]
        for source, names in re.findall(_PYTHON_IMPORT, text):
            yield from _python_modules(source, re.findall(r"[\w.]+", names), folder, search)


def _listed_beside(path: str, text: str) -> Iterator[str]:
    folders = (f"{name}/**" for name in _quoted_names(text) if name.strip("./"))
    for pattern in (*re.findall(_QUOTED_GLOB, text), *folders):
        if not pattern.startswith("/") and ".." not in pattern and "node_modules" not in pattern:
            matches = glob.iglob(os.path.join(glob.escape(os.path.dirname(path)), pattern), recursive=True)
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
