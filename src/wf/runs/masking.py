"""Masking for what wf shows but did not write itself: commands' logs, diffs, artifacts and the workflow's text."""

from __future__ import annotations

import re
from contextlib import suppress

from wf.engine.base.launch import Launch, frozen_plan
from wf.engine.base.masking import learn_given_secrets
from wf.errors import WfError
from wf.host.files.folders import sources_folder
from wf.host.files.vault import Vault
from wf.host.secrets import SECRET_ENDINGS
from wf.language.config import load_config, load_dotenv_files
from wf.language.places import Places
from wf.language.source import Frozen
from wf.runs.context import Context
from wf.store.rows import RunRow

SECRET_AS_A_KEY = re.compile(rf"""({"|".join(SECRET_ENDINGS)})["']?\s*:""".encode(), re.IGNORECASE)


def vault_for_reading(context: Context, row: RunRow) -> Vault:
    """Its masker knows the run's secrets by their fingerprints.

    A run that an earlier wf stored has none, so it also knows those that the run would be given if it started now.
    """
    launch, vault = Launch.load(context.store, row.id), context.vault(row)
    places, masker = Places(launch.cwd, launch.project, context.home), vault.masker
    learn_given_secrets(masker, None, launch.inputs)
    with suppress(WfError, OSError):
        masker.learn(load_dotenv_files(places))
        masker.learn(load_config(places).env)
    with suppress(WfError):
        # Compiling is slow, so only a workflow that names a secret is compiled.
        files = Frozen(f"{sources_folder(context.home)}/{launch.source}").files.values()
        if any(SECRET_AS_A_KEY.search(content.replace(b"\0", b"")) for content in files):
            learn_given_secrets(masker, frozen_plan(launch, context.home).require(), {})
    return vault
