"""Where wf looks for files."""

import os
from collections.abc import Iterable
from typing import Literal, NamedTuple

PROJECT_FOLDERS = (".wf", ".archon")
PACK_MANIFEST = "archon-plugin.json"


class Places(NamedTuple):
    """The working directory, the git root (else the working directory) and WF_HOME, all absolute."""

    cwd: str
    project: str
    home: str


class Root(NamedTuple):
    """A folder that may hold `config.yaml`, `.env`, `workflows/`, `commands/` and `scripts/`."""

    folder: str
    scope: Literal["project", "home"]


def find_places(cwd: str | None = None) -> Places:
    cwd = os.path.realpath(cwd or os.getcwd())
    project = next((folder for folder in ancestors(cwd) if os.path.exists(os.path.join(folder, ".git"))), cwd)
    return Places(cwd, project, wf_home())


def wf_home() -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get("WF_HOME") or "~/.wf"))


def ancestors(folder: str) -> list[str]:
    """The folder and those above it, nearest first."""
    found = [folder]
    while (parent := os.path.dirname(found[-1])) != found[-1]:
        found.append(parent)
    return found


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def archon_home() -> str:
    return os.path.abspath(os.path.expanduser(os.environ.get("ARCHON_HOME") or "~/.archon"))


def find_roots(places: Places) -> list[Root]:
    """The roots that exist, strongest first."""
    homes = [places.home, archon_home()]
    real_homes = {os.path.realpath(home) for home in homes}
    candidates = [os.path.join(folder, name) for folder in _up_to_the_project(places) for name in PROJECT_FOLDERS]
    roots = [Root(folder, "project") for folder in candidates if folder not in real_homes]
    roots += [Root(home, "home") for home in dict.fromkeys(homes)]
    return [root for root in roots if os.path.isdir(root.folder)]


def workflow_folders(places: Places) -> list[tuple[str, str]]:
    """Where names are found, with the scope of each, strongest first. A project may itself be a pack."""
    folders = [(os.path.join(root.folder, "workflows"), str(root.scope)) for root in find_roots(places)]
    packs = [(folder, "project") for folder in _up_to_the_project(places) if is_pack(folder)]
    return sorted(folders + packs, key=lambda each: each[1] == "home")


def _up_to_the_project(places: Places) -> list[str]:
    return [folder for folder in ancestors(places.cwd) if is_within(folder, places.project)]


def env_files(places: Places) -> list[str]:
    """Where wf looks for a `.env`, strongest first."""
    return [os.path.join(root.folder, ".env") for root in find_roots(places)]


def enclosing_root(path: str) -> str | None:
    """The nearest `.wf` or `.archon` folder above a file."""
    return next((folder for folder in ancestors(path) if os.path.basename(folder) in PROJECT_FOLDERS), None)


def is_pack(folder: str) -> bool:
    return os.path.isfile(os.path.join(folder, PACK_MANIFEST))


def published_pack(path: str) -> str | None:
    """The folder with Archon's manifest, if this file is in one of the workflow folders that it holds."""
    folder = os.path.dirname(path)
    pack = os.path.dirname(folder)
    is_hidden = os.path.basename(folder).startswith(".")
    return pack if not is_hidden and is_pack(pack) else None


def default_dialect(path: str) -> Literal["wf", "archon"]:
    under_archon = (enclosing_root(path) or "").endswith(".archon") or published_pack(path)
    return "archon" if under_archon or is_within(path, os.path.join(archon_home(), "workflows")) else "wf"


def bundled_folder() -> str:
    """The workflows that ship with wf: inside the package in a wheel, beside `src/` in an editable install."""
    package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    packaged = os.path.join(package, "bundled")
    return packaged if os.path.isdir(packaged) else os.path.join(os.path.dirname(os.path.dirname(package)), "workflows")


def display_path(path: str, cwd: str) -> str:
    return os.path.relpath(path, cwd) if is_within(path, cwd) else path


def in_checkout(paths: Iterable[str], places: Places, checkout: str) -> list[str]:
    """Where files of the project are in another checkout of it."""
    project = find_places(checkout).project
    is_inner = project != places.project and is_within(project, places.project)
    return [
        os.path.join(project, os.path.relpath(path, places.project))
        if is_within(path, places.project) and not (is_inner and is_within(path, project))
        else path
        for path in paths
    ]
