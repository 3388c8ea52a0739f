"""The secrets to hide when a run's raw output is shown after the fact."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from wf.errors import WfError
from wf.host.folders import sources_folder
from wf.host.secrets import SECRET_ENDINGS, Masker
from wf.language.config import load_config, load_dotenv_files
from wf.language.inputs import input_variable
from wf.language.places import Places
from wf.language.source import Frozen
from wf.runs.context import Context
from wf.store.rows import RunRow

SECRET_AS_A_KEY = re.compile(rf"""({"|".join(SECRET_ENDINGS)})["']?\s*:""".encode(), re.IGNORECASE)


def masker_for(context: Context, row: RunRow) -> Masker:
    """Secrets are never stored for this, so it knows those that the run would be given if it started now."""
    launch = context.store.runs.launch(row.id)
    places = Places(launch["cwd"], launch["project"], context.home)
    masker = Masker(os.environ)
    masker.learn({input_variable(name): value for name, value in launch["inputs"].items() if isinstance(value, str)})
    with suppress(WfError, OSError):
        masker.learn(load_dotenv_files(places))
        masker.learn(load_config(places).env)
    with suppress(WfError):
        _learn_authored_secrets(masker, context, row, launch["source"])
    return masker


def _learn_authored_secrets(masker: Masker, context: Context, row: RunRow, source: str) -> None:
    """Those that the workflow's own `env` spells out. Compiling is slow, so only a file that names one is compiled."""
    files = Frozen(f"{sources_folder(context.home)}/{source}").files.values()
    if not any(SECRET_AS_A_KEY.search(content.replace(b"\0", b"")) for content in files):
        return
    from wf.engine.launch import Launch, frozen_plan
    from wf.language.walk import all_nodes

    for _, node in all_nodes(frozen_plan(Launch.load(context.store, row.id), context.home).require().graph):
        literal = {name: text.parts for name, text in node.env.items() if all(isinstance(p, str) for p in text.parts)}
        masker.learn({name: "".join(map(str, parts)) for name, parts in literal.items()})
