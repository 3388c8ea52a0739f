"""A run's page as one file, which needs no server and no network."""

from __future__ import annotations

from wf.runs.context import Context
from wf.server.rendering import render
from wf.server.view.files import files_of
from wf.server.view.library import Library
from wf.server.view.run_view import Choice, RunView
from wf.store.rows import RunRow


def run_page(context: Context, row: RunRow) -> str:
    library = Library(context, context.store.runs.get(row.root_id))
    view = RunView(library, row, Choice(), is_export=True)
    files = files_of(context, row, is_export=True)
    return render("run.html", library.masker_for(files), is_export=True, view=view, files=files)
