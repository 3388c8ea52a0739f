"""Which files are frozen with a named script, so that it finds them when it runs from the frozen copy.

They are its whole `scripts/` folder, or the whole of the workflow's own folder if that holds it, and any `.shared/`
folder beside either. `.env` files, and what tools generate, are left out. Too many files are an error, never a part.
"""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatch

from wf.language import limits
from wf.language.discovery import YAML_SUFFIXES, has_nodes, stem
from wf.language.documents import UnreadableError
from wf.language.places import PROJECT_FOLDERS, is_within, published_pack

_SECRETS = (".env", ".env.*", ".envrc", "*.env")
_GENERATED = (".git", "__pycache__", ".DS_Store", ".*.sw?", "*~", "#*#")
_MARKS_OF_A_GENERATED_FOLDER = ("pyvenv.cfg", "CACHEDIR.TAG")
_MARKS_OF_A_PROJECT = (".git", *PROJECT_FOLDERS)
_IMPORT_BY_PATH = rb"""(?:from|import|require)[ (]*["'][./]+/node_modules/"""


def home_folder(script: str, libraries: Collection[str]) -> str:
    """The workflow's own folder that a script is in, or else its `scripts/`. `libraries` are `workflows/` folders."""
    scripts = os.path.dirname(script)
    if os.path.basename(scripts) != "scripts":
        scripts = os.path.dirname(scripts)
    above = os.path.dirname(scripts)
    in_library = any(is_within(os.path.dirname(above), library) for library in libraries) or published_pack(scripts)
    return above if in_library or os.path.basename(above) == ".shared" or _is_named_for_a_workflow(above) else scripts


def _is_named_for_a_workflow(folder: str) -> bool:
    """As in `ship/ship.yaml`, unless `ship` is a whole project."""
    names = [os.path.basename(folder) + suffix for suffix in YAML_SUFFIXES]
    return _holds_any(folder, names) and not _holds_any(folder, _MARKS_OF_A_PROJECT)


def _holds_any(folder: str, names: Collection[str]) -> bool:
    return any(os.path.exists(os.path.join(folder, name)) for name in names)


def read_folder(home: str) -> dict[str, bytes]:
    """The files of a `home_folder`, and of the `.shared/` folders beside it. Raises UnreadableError past a limit."""
    above = [os.path.dirname(home)]
    if os.path.basename(home) == "scripts":
        above.append(os.path.dirname(above[0]))
    folders = list(dict.fromkeys([home, *(os.path.join(each, ".shared") for each in above)]))
    files = _read_all(folders, (*_SECRETS, *_GENERATED, "node_modules"))
    # bun installs a package that is imported by name, but not one that is imported by its path.
    if any(b"/node_modules/" in data and re.search(_IMPORT_BY_PATH, data) for data in files.values()):
        return _read_all(folders, (*_SECRETS, *_GENERATED))
    return files


def _read_all(folders: list[str], left_out: Collection[str]) -> dict[str, bytes]:
    files: dict[str, bytes] = {}
    room = limits.SCRIPT_FOLDER_BYTES
    for folder in folders:
        for path in _walk(folder, left_out):
            # What wf cannot read, the script could not read either.
            with suppress(OSError), open(path, "rb") as file:
                files[path] = file.read(min(os.fstat(file.fileno()).st_size, room) + 1)
                room -= len(files[path])
            if room < 0 or len(files) > limits.SCRIPT_FOLDER_FILES:
                raise _too_large(folder)
    return files


def _too_large(folder: str) -> UnreadableError:
    limit = f"{limits.SCRIPT_FOLDER_FILES:,} files or {limits.SCRIPT_FOLDER_BYTES >> 20} MiB"
    message = f"the folder {folder} is frozen with this script, and is over the limit of {limit}"
    return UnreadableError("limit", message, "move the data out of it and read that from the checkout, or use `bash:`")


def _walk(folder: str, left_out: Collection[str], entered: tuple[str, ...] = ()) -> Iterator[str]:
    """Regular files, in order. Links are followed, except those that lead back to a folder above them."""
    real = os.path.realpath(folder)
    if any(is_within(each, real) for each in entered) or (entered and _holds_any(folder, _MARKS_OF_A_GENERATED_FOLDER)):
        return
    names = []
    with suppress(OSError):
        names = sorted(os.listdir(folder))
    for name in names:
        if not any(fnmatch(name, pattern) for pattern in left_out):
            path = os.path.join(folder, name)
            if os.path.isdir(path):
                yield from _walk(path, left_out, (*entered, real))
            elif os.path.isfile(path):
                yield path


def workflow_files(home: str, files: Mapping[str, bytes]) -> set[str]:
    """The workflows, commands and fixtures among a folder's files. An edit of one is no edit of a script."""
    if os.path.basename(home) == "scripts":
        return set()
    return {path for path, data in files.items() if _is_workflow_file(os.path.relpath(path, home), data)}


def _is_workflow_file(relative: str, data: bytes) -> bool:
    *folders, name = relative.lower().split(os.sep)
    if "scripts" in folders:
        return False
    if name.endswith(YAML_SUFFIXES):
        return stem(name).endswith(".stubs") or (not folders and has_nodes(data))
    return name.endswith(".md") and folders[:1] == ["commands"]
