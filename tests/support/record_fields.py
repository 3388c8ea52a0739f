"""Checks values against record-fields.tsv, the published field list, without going through the models."""

import csv
import json
from collections import defaultdict
from pathlib import Path

with Path(__file__).with_name("record-fields.tsv").open(encoding="utf-8", newline="") as _file:
    ROWS = list(csv.DictReader(_file, delimiter="\t", quoting=csv.QUOTE_NONE))

_PYTHON_TYPES = {
    "string": {str},
    "number": {int, float},
    "integer": {int},
    "boolean": {bool},
    "object": {dict},
    "array": {list},
    "null": {type(None)},
}

_MEMBERS = defaultdict(list)
for _row in ROWS:
    _MEMBERS[_row["table"], _row["path"].rpartition(".")[0]].append(_row)


def violations(table, value):
    """A message for each unknown key, wrong type and missing required key. Empty if the value fits the table."""
    return sorted(set(_object_violations(table, value, "", value)))


def _object_violations(table, root, path, value):
    prefix = f"{path}." if path else ""
    for row in _MEMBERS[table, path]:
        if row["presence"] == "required" and row["path"].removeprefix(prefix) not in value and _applies(row, root):
            yield f"{row['path']}: missing"
    for key, member in value.items():
        yield from _value_violations(table, root, prefix + key, member)


def _value_violations(table, root, path, value):
    rows = [row for row in _MEMBERS[table, path.rpartition(".")[0]] if row["path"] == path and _applies(row, root)]
    if any(row["type"] == "unknown" for row in rows):
        return
    if not any(_has_type(value, row["type"]) for row in rows):
        yield f"{path}: {value!r:.60} is not allowed"
    elif isinstance(value, dict):
        yield from _object_violations(table, root, path, value)
    elif isinstance(value, list):
        for item in value:
            yield from _value_violations(table, root, f"{path}[]", item)


def _applies(row, root):
    """Whether `root` takes the row's branch of each union. A field that is absent is missing from all its branches."""
    for label in row["alternative"].split("; "):
        path, is_test, constant = label.partition(" = ")
        if not is_test or (path.startswith(f"{row['path']}.") and _at(root, row["path"]) is None):
            continue
        if _at(root, path) != json.loads(constant):
            return False
    return True


def _at(value, path):
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _has_type(value, spelled):
    types = _PYTHON_TYPES.get(spelled.partition("<")[0])
    return type(value) in types if types else json.dumps(value) in spelled.split(" | ")
