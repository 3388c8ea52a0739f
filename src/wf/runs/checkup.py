"""Whether each provider, runtime, sandbox and store is ready, and what would make it so."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from wf.engine.context.services import surroundings_of
from wf.errors import WfError
from wf.host.git.commands import version_error
from wf.host.processes.runtimes import INSTALL_HINTS, find_program
from wf.host.sandbox.choice import examine
from wf.host.sandbox.defaults import sandboxes_folder
from wf.host.sandbox.mechanism import INSTALL_BUBBLEWRAP
from wf.language.config import load_config
from wf.language.config_types import Config
from wf.language.models import DEFAULT_PROVIDERS
from wf.providers import catalog
from wf.runs.context import Context


class Check(NamedTuple):
    group: str
    name: str
    ready: bool
    detail: str
    fix: str | None = None
    required: bool = False
    """No workflow can run without it."""


def check_everything(context: Context) -> Iterator[Check]:
    config = Config()
    try:
        config = load_config(context.places)
        yield Check("config", "config.yaml", True, "valid", required=True)
    except WfError as error:
        yield Check("config", "config.yaml", False, error.message, required=True)
    env = {**surroundings_of(context.places).env, **config.env}
    default = config.default_provider or DEFAULT_PROVIDERS["wf"]
    for name in dict.fromkeys((default, *catalog.BUILT_IN, *catalog.added_names(), *config.assistants)):
        ready, detail, fix = catalog.readiness(name, config.assistants.get(name, {}), env)
        yield Check("provider", name, ready, f"{detail} (the default)" if name == default else detail, fix)
    for name, hint in INSTALL_HINTS.items():
        found = find_program(name, env)
        if found and name == "git" and (too_old := version_error(context.places.cwd)):
            yield Check("runtime", name, False, too_old.message, "upgrade git")
        else:
            yield Check("runtime", name, bool(found), found or "not on PATH", None if found else hint, name == "bash")
    yield _check_sandbox(context)
    yield _check_store(context)


def _check_sandbox(context: Context) -> Check:
    opt_out = "Or set `sandbox: false`, or pass --no-sandbox."
    try:
        name, lacks, passed_over = examine(sandboxes_folder(context.home), os.environ)
    except OSError as error:
        return Check("sandbox", "none", False, f"it cannot be tried: {error}", "make WF_HOME writable")
    if name is None:
        return Check("sandbox", "none", False, "; ".join(passed_over), f"{INSTALL_BUBBLEWRAP} {opt_out}")
    detail = "".join(["it holds", *(f"; {reason}" for reason in passed_over), *(f"\nlacks: {each}" for each in lacks)])
    return Check("sandbox", name, True, detail)


def _check_store(context: Context) -> Check:
    try:
        count = context.store.runs.count(None)
    except WfError as error:
        return Check("store", "database", False, error.message, required=True)
    detail = f"{context.store.database.name}, {count:,} run{'' if count == 1 else 's'}"
    return Check("store", "database", True, detail, required=True)
