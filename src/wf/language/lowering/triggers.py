"""Checks a workflow's `on`, so that a trigger which could never start a run is found before anyone waits for it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from wf.language.cron import line_problem, zone_named
from wf.language.documents import Where
from wf.language.durations import parse_duration
from wf.language.inputs import convert_text, value_problem
from wf.language.parsing.references import whole_reference
from wf.language.plan import NOTHING, InputRef, Json
from wf.language.reading.drafts import DraftFile, DraftGraph

SHORTEST_POLL_MS = 1000
_PATH = r"[\w@:-]+(\.[\w@:-]+)*"


def lower_triggers(file: DraftFile) -> Mapping[str, Json]:
    triggers: Mapping[str, Json] = file.keys.get("on", NOTHING)
    where = file.where.at("on")
    for index, schedule in enumerate(triggers.get("schedule", ())):
        _check_schedule(file, schedule, where.at("schedule", index))
    if "webhook" in triggers:
        _check_webhook(file, triggers["webhook"], where.at("webhook"))
    if "poll" in triggers:
        _check_poll(file, triggers["poll"], where.at("poll"))
    return triggers


def _check_schedule(file: DraftFile, keys: Mapping[str, Json], where: Where) -> None:
    if "cron" in keys and (problem := line_problem(keys["cron"])):
        fix = 'write minute, hour, day of the month, month and day of the week, as in "0 2 * * *"'
        _refuse(file, where.at("cron"), f"`{keys['cron'][:60]}` is not a cron line: {problem}", fix)
    if zone_named(zone := keys.get("timezone", "UTC")) is None:
        from zoneinfo import available_timezones

        fix = file.report.suggest(zone, available_timezones(), "write an IANA zone, such as `Europe/Berlin`")
        _refuse(file, where.at("timezone"), f"there is no time zone `{zone[:60]}`", fix)
    _check_input_names(file, keys, where)
    for name, value in keys.get("inputs", NOTHING).items():
        spec = file.inputs.get(name)
        if spec and (problem := value_problem(spec, convert_text(spec, value) if isinstance(value, str) else value)):
            _refuse(file, where.at("inputs", name), f"input `{name}` {problem}", "change the value")


def _check_webhook(file: DraftFile, keys: Mapping[str, Json], where: Where) -> None:
    if "secret" in keys and not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", keys["secret"]):
        fix = "write a name such as HOOK_SECRET, without `$`, and set that variable for the server"
        _refuse(file, where.at("secret"), "`secret` must be the name of a variable", fix)
    for path, value in keys.get("match", NOTHING).items():
        _check_path(file, path, where.key("match", path))
        if isinstance(value, dict | list):
            fix = "write the whole path as the key, as in `label.name: agent`"
            _refuse(file, where.at("match", path), f"`match` needs a single value for `{path}`", fix)
    _check_payload_inputs(file, keys, where)


def _check_poll(file: DraftFile, keys: Mapping[str, Json], where: Where) -> None:
    if parse_duration(keys.get("every", SHORTEST_POLL_MS)) < SHORTEST_POLL_MS:
        _refuse(file, where.at("every"), "`every` must be a second or more", "give it a unit, as in `5m`")
    if "key" in keys:
        _check_path(file, keys["key"], where.at("key"))
    _check_payload_inputs(file, keys, where)


def _check_payload_inputs(file: DraftFile, keys: Mapping[str, Json], where: Where) -> None:
    _check_input_names(file, keys, where)
    for name, path in keys.get("inputs", NOTHING).items():
        _check_path(file, path, where.at("inputs", name))
        if InputRef(name) in map(whole_reference, _model_choices(file.keys, file.graph)):
            message = f"input `{name}` picks a provider or a model, which an event may not do"
            _refuse(file, where.key("inputs", name), message, "leave it to its default")


def _model_choices(keys: Mapping[str, Json], graph: DraftGraph | None) -> Iterator[str]:
    fallbacks = ({"model": each} if isinstance(each, str) else each for each in keys.get("fallback", ()))
    for owner in (keys, *fallbacks):
        yield from (owner[key].strip() for key in ("provider", "model") if isinstance(owner.get(key), str))
    for node in graph.nodes.values() if graph else ():
        yield from _model_choices(node.keys, node.body)


def _check_input_names(file: DraftFile, keys: Mapping[str, Json], where: Where) -> None:
    given = keys.get("inputs", NOTHING)
    for name in (name for name in given if name not in file.inputs):
        fix = file.report.suggest(name, file.inputs, "declare it under the workflow's `inputs`")
        _refuse(file, where.key("inputs", name), f"the workflow declares no input `{name}`", fix)
    for name in (name for name, spec in file.inputs.items() if spec.required and name not in given):
        fix = "add it to the trigger's `inputs`, or give it a default"
        _refuse(file, where.key(), f"this trigger leaves out the required input `{name}`", fix)


def _check_path(file: DraftFile, path: str, where: Where) -> None:
    if not re.fullmatch(_PATH, path):
        fix = "write keys and indexes with dots between them, as in `issue.number` or `commits.0.id`"
        _refuse(file, where, f"`{path[:60]}` is not a path into an event", fix)


def _refuse(file: DraftFile, where: Where, message: str, fix: str) -> None:
    """A stored run has no more use for its triggers, and must open on a machine that lacks its zone."""
    file.report.refuse_new(where, "invalid_trigger", message, fix)
