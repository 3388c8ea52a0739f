"""An agent call whose answer must fit a JSON Schema. Whatever a back end promises, the answer is validated here."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from wf.language.capabilities import Capabilities
from wf.language.plan import Json
from wf.language.values import parse_json, schema_errors
from wf.providers import events
from wf.providers.protocol import AgentReply, AgentRequest, Emit, Meter, OutputContractError, Provider, ProviderError
from wf.records.wording import excerpt

MAX_REASKS = 3
_MAX_ERRORS_SHOWN = 10
_MAX_REPLY_QUOTED = 20_000
_OPENS_LIKE_JSON = re.compile(r'[{\[]\s*["{]')


class Answer(NamedTuple):
    document: str
    value: Json
    errors: list[str]


async def call_structured(
    provider: Provider, capabilities: Capabilities, request: AgentRequest, meter: Meter, emit: Emit
) -> tuple[AgentReply, Json]:
    """The reply, whose text is the JSON document, and that document's value."""
    schema = request.schema
    assert schema is not None
    # The services enforce only a schema whose root is an object, and refuse a request with any other.
    by_prompt = capabilities.structured_output == "prompt" or schema.get("type") != "object"
    if by_prompt:
        request = request._replace(prompt=f"{request.prompt}\n\n{schema_instruction(schema)}", schema=None)
    reply = await provider.call(request, meter, emit)
    text = reply.text
    if not text.strip():
        raise ProviderError("transient", "the agent gave no output")
    answer = find_answer(text, schema) if by_prompt else _judge(text, schema)

    for count in range(1, MAX_REASKS + 1 if by_prompt else 0):
        if not answer.errors:
            break
        emit(events.warning("output_format_reask", f"asking again ({count} of {MAX_REASKS}): {_summary(answer)}"))
        spent = Meter()
        try:
            text = (await provider.call(_reask(request, text, answer), spent, emit)).text
        finally:
            add_meter(meter, spent)
        answer = find_answer(text, schema)

    if answer.errors:
        raise OutputContractError(f"the reply does not match output_format: {_summary(answer)}")
    # Later nodes continue the session in which the work was done, never that of a re-ask.
    return AgentReply(answer.document, reply.session), answer.value


def add_meter(total: Meter, part: Meter) -> None:
    """Adds a further call to `total`. The stop reason and model become those of the latest call that had one."""
    if total.called and part.called and (total.cost_usd is None) != (part.cost_usd is None):
        total.cost_partial = True
    if part.cost_usd is not None:
        total.cost_usd = (total.cost_usd or 0) + part.cost_usd
    if part.tokens is not None:
        earlier = total.tokens or {}
        total.tokens = earlier | {axis: earlier.get(axis, 0) + count for axis, count in part.tokens.items()}
    if part.turns is not None:
        total.turns = (total.turns or 0) + part.turns
    total.called |= part.called
    total.tokens_unknown |= part.tokens_unknown
    total.cost_partial |= part.cost_partial
    total.stop_reason = part.stop_reason or total.stop_reason
    total.model = part.model or total.model


def schema_instruction(schema: Mapping[str, Json]) -> str:
    return (
        "Your final message must be one JSON document that matches this JSON Schema, with no other text:\n"
        + json.dumps(dict(schema), ensure_ascii=False)
    )


def find_answer(text: str, schema: Mapping[str, Json]) -> Answer:
    """The JSON in a reply that may wrap it in prose or a code fence.

    Only the last document of each kind is tried, broken or not: an earlier one is a draft or an example.
    """
    if _is_json(text):
        return _judge(text, schema)
    last_of_kind: dict[str, str] = {}
    for start, end in _bracketed(text):
        span = text[start:end]
        if _OPENS_LIKE_JSON.match(span) or (_stands_apart(text, start, end) and _is_json(span)):
            last_of_kind[span[0]] = span
    documents = [last_of_kind[kind] for kind in "{[" if kind in last_of_kind]
    fenced = re.findall(r"^```\w*\r?\n([^`]*)```", text, re.MULTILINE)
    if fenced and _is_json(fenced[-1]) and fenced[-1].lstrip()[0] not in last_of_kind:
        documents.append(fenced[-1])
    answers = [_judge(document, schema) for document in documents or [text]]
    return next((answer for answer in answers if not answer.errors), answers[0])


def _stands_apart(text: str, start: int, end: int) -> bool:
    """The `[ ]` of a checklist, a footnote's `[1]` and the `{}` of some code are JSON too, but no answer."""
    before, after = text[max(start - 80, 0) : start].rstrip(" \t`"), text[end : end + 80].lstrip(" \t`.")
    return before[-1:] in ("", "\n", ":") and after[:1] in ("", "\r", "\n")


def _bracketed(text: str) -> Iterator[tuple[int, int]]:
    """The outermost bracketed spans, so that a fragment of a broken document never passes for the answer."""
    depth = start = 0
    in_string = False
    for token in re.finditer(r'\\.|[{}\[\]"\n]', text):
        mark = token.group()
        if in_string:
            in_string = mark not in ('"', "\n")
        elif mark == '"':
            in_string = depth > 0
        elif mark in ("{", "["):
            start = start if depth else token.start()
            depth += 1
        elif mark in ("}", "]") and depth:
            depth -= 1
            if not depth:
                yield start, token.end()
    if depth:
        yield start, len(text)


def _is_json(text: str) -> bool:
    try:
        parse_json(text)
    except ValueError:
        return False
    return True


def _judge(text: str, schema: Mapping[str, Json]) -> Answer:
    document = text.strip()
    try:
        value = parse_json(document)
    except ValueError as error:
        return Answer(document, None, [f"it is not JSON ({error}); it begins {excerpt(document, 200)!r}"])
    return Answer(document, value, schema_errors(schema, value))


def _summary(answer: Answer) -> str:
    return "; ".join(answer.errors[:_MAX_ERRORS_SHOWN])


def _reask(request: AgentRequest, previous: str, answer: Answer) -> AgentRequest:
    prompt = (
        f"{request.prompt}\n\nThis task was already attempted, and the reply was:\n"
        f"<reply>\n{previous[-_MAX_REPLY_QUOTED:]}\n</reply>\n"
        f"That reply does not match the schema: {_summary(answer)}\n"
        "Do not repeat work that is already done. Reply with the corrected JSON document only."
    )
    return request._replace(prompt=prompt, session=None)
