"""Lowers the nodes that pause a run: `approval` and `wait`."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime

from wf.language.durations import parse_duration
from wf.language.lowering.agents import lower_settings
from wf.language.lowering.code import lower_code
from wf.language.lowering.likely_mistakes import check_pipes
from wf.language.lowering.references import resolve
from wf.language.lowering.sandbox import agent_sandbox, listed_secrets
from wf.language.lowering.scopes import Site
from wf.language.lowering.texts import lower_template, lower_text
from wf.language.parsing.references import whole_reference
from wf.language.plan import NOTHING, Agent, Gate, Json, Node, Option, OutputRef, PollingWait, Question, TimeWait


def lower_gate(site: Site) -> Gate:
    keys, where = site.draft.keys["approval"], site.at("approval")
    message = lower_text(site, keys.get("message", ""), where.at("message"), "message")
    gate = Gate(message, keys.get("capture_response", False), _options(keys.get("decisions", [])))
    if "on_reject" not in keys:
        return gate
    prompt = lower_text(site, keys["on_reject"].get("prompt", ""), where.at("on_reject", "prompt"), "prompt")
    agent = Agent(prompt, None, lower_settings(site, NOTHING)[0], "fresh")
    rework = Node(f"{site.scope.prefix}{site.draft.id}:on_reject", agent, env=site.scope.env)
    rework = rework._replace(secrets=listed_secrets(site), sandbox=agent_sandbox(site))
    return gate._replace(rework=rework, max_rejections=keys["on_reject"].get("max_attempts", 3))


def _options(written: list[Mapping[str, Json]]) -> tuple[Option, ...]:
    return tuple(Option(choice.get("id", ""), choice.get("label")) for choice in written)


def lower_wait(site: Site) -> TimeWait | PollingWait | Question:
    keys, where = site.draft.keys["wait"], site.at("wait")
    if "attention" in keys:
        return _lower_question(site, keys)
    if check := keys.get("until_bash"):
        check_pipes(site, check, where.at("until_bash"), ends_a_loop=True)
        times = (parse_duration(keys.get("every", "1m")), parse_duration(keys.get("deadline_ms", 0)))
        return PollingWait(lower_code(site, "bash", check, where.at("until_bash")), *times)
    if "event" in keys:
        event = lower_template(site, keys["event"], where.at("event"), "binding", "message")
        return TimeWait(parse_duration(keys.get("deadline_ms", 0)), event=event)
    if "until" not in keys:
        return TimeWait(parse_duration(keys.get("duration_ms", 0)))
    until = lower_template(site, keys["until"].strip(), where.at("until"), "binding", "message")
    if all(isinstance(part, str) for part in until.parts) and not _is_utc_time(keys["until"].strip()):
        message = f"`wait.until` needs a time in UTC, but has `{keys['until'][:60]}`"
        site.report.error(where.at("until"), "invalid_value", message, "write it as in 2030-01-31T09:00:00Z")
    return TimeWait(until=until)


def _is_utc_time(text: str) -> bool:
    try:
        datetime.fromisoformat(text)
    except ValueError:
        return False
    return text.endswith("Z")


def _lower_question(site: Site, keys: Mapping[str, Json]) -> Question:
    where = site.at("wait")
    labels = {
        name: lower_template(site, text, where.at("labels", name), "binding", "message")
        for name, text in keys.get("labels", {}).items()
    }
    message = lower_text(site, keys["attention"], where.at("attention"), "message", "binding")
    question = Question(message, keys.get("form", "message"), labels=labels or NOTHING)
    written = keys.get("options", [])
    if isinstance(written, list):
        return question._replace(options=_options(written))
    ref = whole_reference(written.strip())
    if ref is not None and isinstance(source := resolve(site, ref, where.at("options"), "binding"), OutputRef):
        return question._replace(options=source)
    fix = "write a list of {id, label}, or `$node.output.<field>`"
    site.report.error(where.at("options"), "invalid_value", "`options` as text must be one output reference", fix)
    return question
