"""Whatever is stored about a run is stored masked, so that no reader needs to know its secrets.

A record that masking changes is *sealed*: the exact fields go into the run's vault, and the record names that file.
Only those who go on with the run's work unseal it. Every field is taken for text unless it is listed here.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from wf.host.files.vault import Vault
from wf.host.secrets import MASK, Masker
from wf.language.inputs import input_variable
from wf.language.plan import Json, Plan
from wf.language.walk import all_nodes
from wf.records.events import GROUPS, Event
from wf.records.traces import AMENDED, TRACED
from wf.store.rows import SEAL

Record = Mapping[str, Any]

# Readers find nodes, files and branches by these, and a password such as `postgres` may be part of any of them.
ADDRESSES = frozenset((
    *GROUPS, "type", "loopPath", "nodeId", "nodes", "trace", "workflowName", "path", "run_id", "kind", "form",
    "occurrence", "decision", "decisions", "session", "session_id", "provider", "tmux", "socket", "status", "from",
    "by", "node_output_spill_path", "prior_output_spill_path",
))  # fmt: skip
ABOUT_FILES = ("run_snapshot", "workspace_", "work_", "merge_", "files_", "sources_", "products_", "rewind_")
"""How the types of the events begin that hold nothing but addresses."""


def learn_given_secrets(masker: Masker, plan: Plan | None, inputs: Mapping[str, Json]) -> None:
    """Those that a run has beyond its environment: in its inputs, its config and the workflow's own `env`."""
    masker.learn({input_variable(name): value for name, value in inputs.items()})
    if plan is not None:
        masker.learn(plan.config.env)
        for _, node in all_nodes(plan.graph):
            masker.learn({name: text.parts[0] for name, text in node.env.items() if len(text.parts) == 1})


def masked(record: Record, masker: Masker) -> dict[str, Any]:
    return {**record, **_changes(record, masker)}


def sealed(record: Record, vault: Vault) -> dict[str, Any]:
    """A message for a run's inbox."""
    changes = _changes({key: value for key, value in record.items() if key != "launch"}, vault.masker)
    own = _seal(record, changes, vault)
    return {**own, "launch": sealed_launch(record["launch"], vault)} if "launch" in record else own


def unsealed(record: Record, vault: Vault) -> dict[str, Any]:
    exact = dict(record)
    if SEAL in exact:
        exact |= vault.get(exact.pop(SEAL))
    return {**exact, "launch": unsealed(exact["launch"], vault)} if "launch" in exact else exact


def sealed_launch(launch: Record, vault: Vault) -> dict[str, Any]:
    changes = _changes({key: launch.get(key) for key in ("message", "inputs", "key")}, vault.masker)
    if launch.get("upstream") and vault.is_in_use:
        changes["upstream"] = dict.fromkeys(launch["upstream"], MASK)
    return _seal(launch, changes, vault)


def masked_document(document: Record, masker: Masker) -> dict[str, Any]:
    """It is only ever shown, so nothing of it is kept."""
    metadata = document["metadata"]
    metadata = metadata | {name: masker.mask(metadata[name]) for name in ("error", "key") if name in metadata}
    return {**document, "user_message": masker.mask(document["user_message"]), "metadata": metadata}


def masked_event(event: Event, masker: Masker) -> Event:
    changes = _changes_to(event, masker)
    return {**event, "data": {**event["data"], **changes}} if changes else event


def sealed_event(event: Event, vault: Vault) -> Event:
    kind, data = event["event_type"], event["data"]
    if kind == "provider_event":
        return masked_event(event, vault.masker)  # No work goes on from these.
    changes = _changes_to(event, vault.masker)
    # The digest of a text would confirm a guess at the secret in it.
    if kind == TRACED and vault.is_in_use:
        changes["trace"] = dict.fromkeys(data["trace"], MASK)
    elif kind == AMENDED and vault.is_in_use:
        changes["nodes"] = [[*address, dict.fromkeys(names, MASK)] for *address, names in data["nodes"]]
    return {**event, "data": _seal(data, changes, vault)} if changes else event


def unsealed_event(event: Event, vault: Vault) -> Event:
    return {**event, "data": unsealed(event["data"], vault)} if SEAL in event["data"] else event


def _seal(record: Record, changes: Record, vault: Vault) -> dict[str, Any]:
    return {**record, **changes, SEAL: vault.put({key: record[key] for key in changes})} if changes else dict(record)


def _changes_to(event: Event, masker: Masker) -> dict[str, Any]:
    return {} if event["event_type"].startswith(ABOUT_FILES) else _changes(event["data"], masker)


def _changes(record: Record, masker: Masker) -> dict[str, Any]:
    """The fields that have a secret in them, masked."""
    changes = {}
    for key, value in () if masker.is_empty else record.items():
        if key not in ADDRESSES and (shown := _masked_field(key, value, masker)) != value:
            changes[key] = shown
    return changes


def _masked_field(key: str, value: Any, masker: Masker) -> Any:
    """A person has to type the id of an option and the name of an awaited event, so those stay."""
    if key == "options":
        return [{**masker.mask_value(option), "id": option["id"]} for option in value]
    return value if key == "event" and isinstance(value, str) else masker.mask_value(value)
