"""The secrets to hide when a run's raw output is shown after the fact."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from wf.errors import WfError
from wf.host.files.folders import sources_folder
from wf.host.secrets import SECRET_ENDINGS, Masker
from wf.language.config import load_config, load_dotenv_files
from wf.language.inputs import input_variable
from wf.language.places import Places
from wf.language.plan import Plan
from wf.language.source import Frozen
from wf.language.walk import all_nodes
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
        # Compiling is slow, so only a workflow that names a secret is compiled.
        files = Frozen(f"{sources_folder(context.home)}/{launch['source']}").files.values()
        if any(SECRET_AS_A_KEY.search(content.replace(b"\0", b"")) for content in files):
            from wf.engine.base.launch import Launch, frozen_plan

            learn_authored_secrets(masker, frozen_plan(Launch.load(context.store, row.id), context.home).require())
    return masker


def learn_authored_secrets(masker: Masker, plan: Plan) -> None:
    """Those that the workflow's own `env` spells out."""
    for _, node in all_nodes(plan.graph):
        for name, template in node.env.items():
            if len(template.parts) == 1 and isinstance(template.parts[0], str):
                masker.learn({name: template.parts[0]})
