"""The secrets to hide when a run's raw output is shown after the fact."""

from __future__ import annotations

import os
from contextlib import suppress

from wf.errors import WfError
from wf.host.secrets import Masker
from wf.language.config import load_config, load_dotenv_files
from wf.language.inputs import input_variable
from wf.language.places import Places
from wf.runs.context import Context
from wf.store.rows import RunRow


def masker_for(context: Context, row: RunRow) -> Masker:
    """Secrets are never stored for this, so it knows those that the run would be given if it started now."""
    launch = context.store.runs.launch(row.id)
    places = Places(launch["cwd"], launch["project"], context.home)
    masker = Masker(os.environ)
    masker.learn({input_variable(name): value for name, value in launch["inputs"].items() if isinstance(value, str)})
    with suppress(WfError, OSError):
        masker.learn(load_dotenv_files(places))
        masker.learn(load_config(places).env)
    return masker
