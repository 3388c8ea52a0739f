"""A folder of another repository, as it would lie in `.wf/`: plain files, none of them from or to outside it."""

from __future__ import annotations

import os
import posixpath
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate
from pathlib import PurePosixPath
from typing import Literal, NamedTuple

from wf.errors import RefusedError
from wf.host.git.published import EXECUTABLE, LINK, SUBMODULE, Blob, Published
from wf.language.discovery import RESOURCE_FOLDERS, YAML_SUFFIXES, stem
from wf.language.documents import Document, UnreadableError
from wf.language.limits import SCRIPT_FOLDER_BYTES, SCRIPT_FOLDER_FILES
from wf.language.loading import parse_document, within_size_limit
from wf.language.packs import parse_manifest
from wf.language.places import PACK_MANIFEST

_SAY_NOTHING = (".archon", ".wf", "workflows", "defaults", *RESOURCE_FOLDERS)
"""Names that tell no copy from another, or under which wf looks for no workflow."""
_STEERS_TOOLS = {".gitattributes", ".gitignore", ".claude", ".agents"}
"""At any depth, these could keep files out of a diff or a commit, or give a coding agent skills."""
_LONGEST_NAME_BYTES = 255
_MOST_SUGGESTED = 20
_MOST_LINKS_IN_A_ROW = 8


class File(NamedTuple):
    data: bytes
    is_executable: bool = False


class Folder(NamedTuple):
    kind: Literal["workflows", "commands"]
    name: str
    files: dict[str, File]
    left_out: list[str]


def read_folder(repository: Published, commit: str, url: str, path: str) -> Folder:
    """Raises RefusedError unless `path` is a pack, a workflow's folder or a folder of commands."""
    tree, prefix = repository.tree(commit), path and f"{path}/"
    inside = {name.removeprefix(prefix): blob for name, blob in tree.items() if name.startswith(prefix)}
    files = _read_files(repository, {name: blob for name, blob in inside.items() if _is_wanted(name)})
    name, above = _name(files, url, path), posixpath.dirname(path)
    if any(not each.startswith("workflows/") for each in named_workflows_in(files)):
        _check_stands_alone(path, files, tree)
        if PACK_MANIFEST in files or posixpath.join(above, PACK_MANIFEST) in tree or ".archon" in path.split("/"):
            files |= {each: _in_archon_dialect(found, files[each]) for each, found in workflows_in(files).items()}
        return Folder("workflows", name, files, _left_out(inside, files))
    files = {each: file for each, file in files.items() if "/" not in each}
    if commands_in(files) and not any(map(_looks_like_a_workflow, inside)):
        return Folder("commands", name, files, _left_out(inside, files))
    problem = "holds no pack, workflow or command of its own" if inside else "is no folder of the repository"
    raise RefusedError("nothing_to_add", f"{path or 'The top of the repository'} {problem}.{_suggestions(tree)}")


def workflows_in(files: Mapping[str, File]) -> dict[str, Document]:
    found = {}
    for name, file in files.items():
        if name.lower().endswith(YAML_SUFFIXES) and not stem(name).endswith(".stubs"):
            with suppress(UnreadableError):
                document = parse_document(name, within_size_limit(file.data), None)
                if isinstance(document.tree.value, dict) and isinstance(document.tree.value.get("nodes"), list):
                    found[name] = document
    return found


def named_workflows_in(files: Mapping[str, File]) -> dict[str, Document]:
    """Those that wf finds by name, once the folder lies in `workflows/`."""
    folders = {name: posixpath.dirname(name) for name in files}
    searched = (name for name, each in folders.items() if "/" not in each and each not in RESOURCE_FOLDERS)
    return workflows_in({name: files[name] for name in searched if not name.startswith(".")})


def commands_in(names: Collection[str]) -> dict[str, str]:
    """Each command's file. README.md and its kin are none."""
    return {stem(name): name for name in names if name.lower().endswith(".md") and not stem(name).isupper()}


def stays_inside(name: str) -> bool:
    return not {"", ".", "..", ".git"}.intersection(name.lower().split("/"))


def _is_wanted(name: str) -> bool:
    """What is hidden at the top configures the other repository, and must not configure this one."""
    top, *rest = name.lower().split("/")
    return (top == ".shared" or not top.startswith(".")) and _STEERS_TOOLS.isdisjoint(rest)


def _check_stands_alone(path: str, files: Mapping[str, File], tree: Collection[str]) -> None:
    """A script that imports from its pack's `.shared/` would pass `validate` without it, and then fail."""
    pack = posixpath.dirname(path)
    has_shared = path and any(name.startswith(posixpath.join(pack, ".shared/")) for name in tree)
    if has_shared and (users := [name for name, file in files.items() if b".shared" in file.data]):
        advice = f"Add the whole pack: --path {shlex.quote(pack or '.')}"
        raise RefusedError("leaves_folder", f"{users[0]} uses .shared, which is outside {path}. {advice}")


def _read_files(repository: Published, blobs: Mapping[str, Blob]) -> dict[str, File]:
    for name, blob in blobs.items():
        if blob.mode == SUBMODULE or not stays_inside(name):
            raise RefusedError("leaves_folder", f"{name} is a submodule, or a path that leaves the folder.")
        if not name.isprintable() or any(len(each) > _LONGEST_NAME_BYTES for each in name.encode().split(b"/")):
            raise RefusedError("invalid_name", f"The file name {name!r} is not printable UTF-8, or is too long.")
    links = {name: blob for name, blob in blobs.items() if blob.mode == LINK}
    _check_size(blobs.values())
    targets = dict(zip(links, map(os.fsdecode, repository.read([*links.values()])), strict=True))
    plain: dict[str, Blob] = {}
    for name in blobs:
        for each, blob in _followed(name, name, blobs, targets, ()):
            plain[each] = blob
            if len(plain) > SCRIPT_FOLDER_FILES:
                _check_size(plain.values())
    _check_size(plain.values())
    contents = zip(plain.items(), repository.read([*plain.values()]), strict=True)
    return {name: File(data, blob.mode == EXECUTABLE) for (name, blob), data in contents}


def _followed(
    shown: str, name: str, blobs: Mapping[str, Blob], targets: Mapping[str, str], passed: tuple[str, ...]
) -> Iterator[tuple[str, Blob]]:
    """The file `name`, or the files that it links to, under the name `shown`."""
    if name not in targets:
        yield shown, blobs[name]
        return
    target = posixpath.normpath(posixpath.join(posixpath.dirname(name), targets[name]))
    reached = [each for each in blobs if each == target or each.startswith(f"{target}/")]
    if not reached or name in passed or len(passed) > _MOST_LINKS_IN_A_ROW:
        raise RefusedError("leaves_folder", f"{name} links to {targets[name]}, which is not among the folder's files.")
    for each in reached:
        yield from _followed(shown + each.removeprefix(target), each, blobs, targets, (*passed, name))


def _check_size(blobs: Collection[Blob]) -> None:
    if len(blobs) > SCRIPT_FOLDER_FILES or sum(each.size for each in blobs) > SCRIPT_FOLDER_BYTES:
        limit = f"{SCRIPT_FOLDER_FILES:,} files or {SCRIPT_FOLDER_BYTES >> 20} MiB"
        raise RefusedError("limit", f"The folder is over the limit of {limit}. Name a smaller one with --path.")


def _in_archon_dialect(document: Document, file: File) -> File:
    """Under `.wf/` a file has other defaults than its author meant, unless it names its dialect."""
    value, (_, keys) = document.tree.value, document.tree.marks
    if value.get("dialect") in ("wf", "archon"):
        return file
    first = min(offset for offset, _ in keys.values())
    before, after = document.text[:first], document.text[first:]
    for separator in ("\n" + " " * len(before.rpartition("\n")[2]), ", "):
        data = f"{before}dialect: archon{separator}{after}".encode()
        with suppress(UnreadableError):
            if parse_document(document.path, data, None).tree.value == {**value, "dialect": "archon"}:
                return file._replace(data=data)
    raise RefusedError("invalid_workflow", f"{document.path} is Archon's, and `dialect: archon` cannot be added to it.")


def _name(files: Mapping[str, File], url: str, path: str) -> str:
    """The pack's name, or else the last telling part of where the folder is."""
    parts = re.split(r"[/:]", f"{url}/{path}")
    if PACK_MANIFEST in files:
        parts.append(parse_manifest(files[PACK_MANIFEST].data).name)
    telling = (part.removesuffix(".git") for part in parts if part not in _SAY_NOTHING)
    names = (re.sub(r"[^\w.-]+", "-", part).strip(".-") for part in telling)
    return [each[:100] for each in ("added", *names) if each][-1]


def _left_out(inside: Collection[str], files: Collection[str]) -> list[str]:
    """The outermost files and folders of which nothing is copied."""
    copied = {each for name in files for each in _steps_to(name)}
    outermost = (next((each for each in _steps_to(name) if each not in copied), None) for name in inside)
    return sorted(set(filter(None, outermost)))


def _steps_to(name: str) -> Iterator[str]:
    return accumulate(name.split("/"), posixpath.join)


def _looks_like_a_workflow(name: str) -> bool:
    parts = PurePosixPath(name).parts
    is_in_place = "workflows" in parts and not {".github", "fixtures"}.intersection(parts)
    return parts[-1] == PACK_MANIFEST or (is_in_place and name.lower().endswith(YAML_SUFFIXES))


def _suggestions(tree: Collection[str]) -> str:
    likely = (name for name in tree if _looks_like_a_workflow(name) or re.search(r"(^|/)commands/.*\.md$", name))
    folders = sorted({posixpath.dirname(name) or "." for name in likely})[:_MOST_SUGGESTED]
    return " Try one of:" * bool(folders) + "".join(f"\n  --path {shlex.quote(each)}" for each in folders)
