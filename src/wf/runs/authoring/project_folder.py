"""The `.wf/` that `wf init` and `wf add` write in."""

from pathlib import Path

from wf.errors import WfError
from wf.language.places import Places


def project_folder(places: Places) -> Path:
    root = Path(places.project, ".wf")
    if root.resolve() == Path(places.home).resolve():
        raise WfError("not_a_project", f"{root} is where wf keeps its own files. Run this in a project's folder.")
    return root
