"""Writes schemas/*.json from the models, and the tables in docs/reference/ from those schemas and the commands."""

import argparse
import json
import sys
from pathlib import Path

from reference.command_tables import command_tables
from reference.markdown import GenerationError, replace_between_markers
from reference.provider_tables import provider_tables
from reference.record_tables import record_tables
from reference.workflow_tables import config_tables, workflow_tables

from wf.language.json_schemas import config_schema, workflow_schema
from wf.providers.catalog import BUILT_IN
from wf.records.json_schemas import record_schemas

ROOT = Path(__file__).resolve().parents[1]


def expected_files() -> dict[Path, str]:
    """What each generated file should hold."""
    schemas = {**record_schemas(), "workflow": workflow_schema(), "config": config_schema()}
    files = {
        ROOT / "schemas" / f"{stem}.json": json.dumps(schema, indent=2, ensure_ascii=False) + "\n"
        for stem, schema in schemas.items()
    }
    pages = (
        ("node-records.md", "NODE EXECUTION TABLES", record_tables(schemas)),
        ("providers.md", "PROVIDER TABLES", provider_tables(BUILT_IN)),
        ("workflow.md", "WORKFLOW TABLES", workflow_tables(schemas["workflow"])),
        ("config.md", "CONFIG TABLES", config_tables(schemas["config"])),
        ("commands.md", "COMMAND TABLES", command_tables()),
    )
    for name, marker, tables in pages:
        path = ROOT / "docs" / "reference" / name
        try:
            files[path] = replace_between_markers(current_text(path), marker, tables)
        except GenerationError as error:
            raise GenerationError(f"{path.relative_to(ROOT)}: {error}") from error
    return files


def current_text(path: Path) -> str:
    """Reading as text turns CRLF into LF, so a checkout's line endings are never drift."""
    return path.read_text(encoding="utf-8-sig") if path.exists() else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing, and fail if a file is out of date")
    check = parser.parse_args().check
    try:
        stale = {path: text for path, text in expected_files().items() if text != current_text(path)}
    except GenerationError as error:
        sys.exit(str(error))
    if check and stale:
        names = ", ".join(str(path.relative_to(ROOT)) for path in stale)
        sys.exit(f"Out of date: {names}\nRegenerate with: python tools/gen_reference.py")
    for path, text in stale.items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
        print(f"wrote {path.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
