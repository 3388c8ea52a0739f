"""`wait` for attention: a question with no deadline."""

from __future__ import annotations

import re
from typing import Any

from wf.engine.attempt import Attempt
from wf.engine.failures import NodeError
from wf.engine.nodes.kind import Kind, plain
from wf.engine.outputs import Output, json_output
from wf.engine.pauses import Data, PauseStyle, offered, wait_for_verdict
from wf.engine.references import as_json, unresolved
from wf.language.plan import Option, OutputRef, Question

OPTION_ID = re.compile(r"[a-z0-9]+(-[a-z0-9]+)*")


async def perform(attempt: Attempt) -> Output:
    style = PauseStyle("wait", "wait_started", lambda attempt, pause, message: ("wait_answered", message))
    answer = await wait_for_verdict(attempt, style, lambda: _describe(attempt))
    return json_output({key: answer[key] for key in ("decision", "decisions", "text") if key in answer})


def _describe(attempt: Attempt) -> Data:
    question, reader = attempt.node.action, attempt.reader
    assert isinstance(question, Question)
    pause: dict[str, Any] = {"kind": "attention", "form": question.form, "message": reader.text(question.message)}
    if not pause["message"].strip():
        raise NodeError("config", "The question to ask is blank.")
    if isinstance(question.options, OutputRef):
        pause["options"] = offered(_options_from(attempt, question.options))
    elif question.options:
        pause["options"] = offered(question.options)
    if question.labels:
        pause["labels"] = {key: reader.text(template) for key, template in question.labels.items()}
    return pause


def _options_from(attempt: Attempt, ref: OutputRef) -> list[Option]:
    listed = as_json(attempt.reader.value(ref))
    if not (isinstance(listed, list) and listed and all(map(_is_option, listed))):
        raise unresolved(ref, "options must be a list of one or more {id, label}, each id in kebab-case")
    if len({each["id"] for each in listed}) < len(listed):
        raise unresolved(ref, "two options have the same id")
    return [Option(each["id"], each.get("label")) for each in listed]


def _is_option(value: object) -> bool:
    if not isinstance(value, dict) or not isinstance(value.get("id"), str):
        return False
    return bool(OPTION_ID.fullmatch(value["id"])) and isinstance(value.get("label"), str | None)


KIND = Kind(plain("wait"), perform)
