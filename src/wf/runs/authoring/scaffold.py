"""A project's first files."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from wf.engine.context.services import surroundings_of
from wf.language.config import load_config
from wf.language.config_types import Config
from wf.language.discovery import discover
from wf.language.json_schemas import config_schema, workflow_schema
from wf.language.models import DEFAULT_PROVIDERS
from wf.providers import catalog
from wf.runs.authoring.project_folder import project_folder
from wf.runs.context import Context

STARTER = "hello"
_SKILL_FOLDERS = (".claude/skills", ".agents/skills")
"""Where Claude Code and Codex look for a project's skills."""
_CONFIG_HEAD = "# yaml-language-server: $schema=schemas/config.json\n\n"


class Scaffold(NamedTuple):
    written: list[str]
    kept: list[str]
    provider: str | None
    """What agents will run on. None if no provider is ready."""


def init_project(context: Context) -> Scaffold:
    """Only the schemas are ever overwritten: they are generated, and change with the version of wf."""
    root = project_folder(context.places)
    config = load_config(context.places)
    provider = config.default_provider or _ready_provider(context, config)
    if (root / "config.yaml").exists():
        provider = config.default_provider or (provider if provider == DEFAULT_PROVIDERS["wf"] else None)
    done = Scaffold([], [], provider)
    files = {root / name: text for name, text in _files(context, config, provider)}
    skill = Path(__file__).with_name("skill.md").read_text(encoding="utf-8")
    files |= {root.parent / folder / "wf/SKILL.md": skill for folder in _SKILL_FOLDERS}
    for path, text in files.items():
        is_current = os.path.lexists(path) and (path.parent.name != "schemas" or path.read_bytes() == text.encode())
        if not is_current:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
        (done.kept if is_current else done.written).append(str(path))
    return done


def _ready_provider(context: Context, config: Config) -> str | None:
    """The setting applies to Archon's files too, so a project that has some keeps their provider if it can."""
    dialect = "archon" if os.path.isdir(os.path.join(context.places.project, ".archon")) else "wf"
    env = {**surroundings_of(context.places).env, **config.env}
    names = (DEFAULT_PROVIDERS[dialect], *catalog.BUILT_IN)
    return next((name for name in names if catalog.readiness(name, config.assistants.get(name, {}), env).ready), None)


def _files(context: Context, config: Config, provider: str | None) -> Iterator[tuple[str, str]]:
    yield "config.yaml", _CONFIG_HEAD + _provider_setting(config, provider)
    if not any(each.name == STARTER and each.scope == "project" for each in discover(context.places, False)):
        starter = Path(__file__).with_name("starter")
        for path in sorted(starter.rglob("*.yaml"), reverse=True):
            yield f"workflows/{STARTER}/{path.relative_to(starter)}", path.read_text(encoding="utf-8")
    for name, schema in (("workflow", workflow_schema()), ("config", config_schema())):
        yield f"schemas/{name}.json", json.dumps(schema, indent=2) + "\n"
    yield ".gitignore", "# Keys and other secrets for this project's runs.\n.env\n"


def _provider_setting(config: Config, provider: str | None) -> str:
    about = "# The provider of every agent that names none. `wf doctor` shows which are ready.\n"
    if config.default_provider:
        return f"{about}# Another config file sets it already; a setting here would win.\n# assistant: anthropic\n"
    return f"{about}assistant: {provider}\n" if provider else f"{about}# assistant: anthropic\n"
