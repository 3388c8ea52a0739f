"""An agent call whose answer must fit a JSON Schema.

Whatever a back end promises, the answer is validated here, and one that misses is asked for again.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from typing import NamedTuple

from wf.language.capabilities import Capabilities
from wf.language.plan import Json
from wf.language.values import parse_json, schema_errors
from wf.providers import events
from wf.providers.protocol import (
    AgentReply,
    AgentRequest,
    Emit,
    Meter,
    OutputContractError,
    Provider,
    ProviderError,
    SessionLostError,
    Supervisor,
)
from wf.records.wording import excerpt

MAX_REASKS = 3
_MAX_ERRORS_SHOWN = 10
_MAX_REPLY_QUOTED = 20_000
_OPENS_LIKE_JSON = re.compile(r'[{\[]\s*["{]')


class Answer(NamedTuple):
    document: str
    value: Json
    errors: list[str]


class SchemaMissError(OutputContractError):
    """For a back end that withholds an answer which missed the schema. It is asked for again in `session`."""

    def __init__(self, problem: str, session: str | None) -> None:
        super().__init__(problem)
        self.session = session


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

    async def ask(request: AgentRequest, meter: Meter) -> tuple[AgentReply, Answer]:
        try:
            reply = await provider.call(request, meter, emit)
        except SchemaMissError as miss:
            return AgentReply("", miss.session), Answer("", None, [str(miss)])
        if not reply.text.strip():
            raise ProviderError("transient", "the agent gave no output")
        return reply, find_answer(reply.text, schema) if by_prompt else _judge(reply.text, schema)

    async def ask_again(previous: AgentReply, missed: Answer) -> tuple[AgentReply, Answer]:
        correction = _correction(missed, schema)
        further = _FurtherCall(request.supervisor, meter)
        again = request._replace(was_cut_short=False, supervisor=further)
        try:
            # In its own session the agent knows what it found, and a call that is cut short goes on from there.
            if previous.session and capabilities.resumes:
                with suppress(SessionLostError):
                    return await ask(again._replace(prompt=correction, session=previous.session), further.meter)
            further.is_throwaway = True
            prompt = f"{request.prompt}\n\n{_quotation(previous.text)}\n{correction}"
            reply, answer = await ask(again._replace(prompt=prompt, session=None), further.meter)
            return AgentReply(reply.text, previous.session), answer
        finally:
            further.update_total()

    reply, answer = await ask(request, meter)
    for count in range(1, MAX_REASKS + 1):
        if not answer.errors:
            break
        emit(events.warning("output_format_reask", f"asking again ({count} of {MAX_REASKS}): {_summary(answer)}"))
        reply, answer = await ask_again(reply, answer)
    if answer.errors:
        raise OutputContractError(f"the reply does not match output_format: {_summary(answer)}")
    return AgentReply(answer.document, reply.session), answer.value


class _FurtherCall(Supervisor):
    """A further call has a meter of its own, and the supervisor watches the total. This keeps that total current."""

    def __init__(self, supervisor: Supervisor, total: Meter) -> None:
        self.meter = Meter()
        self.is_throwaway = False
        """The call's session does not hold the work, so it is none to go on from."""
        self._supervisor, self._total, self._earlier = supervisor, total, copy(total)

    def update_total(self) -> None:
        vars(self._total).update(vars(self._earlier))
        add_meter(self._total, self.meter)

    def session_began(self, session: str) -> None:
        if not self.is_throwaway:
            self._supervisor.session_began(session)

    def check(self) -> None:
        self.update_total()
        self._supervisor.check()

    async def refused(self, error: ProviderError, own_delay_ms: float | None = None) -> None:
        self.update_total()
        await self._supervisor.refused(error, own_delay_ms)

    def messages(self) -> Sequence[str]:
        return self._supervisor.messages()

    async def wait_for_messages(self) -> Sequence[str]:
        return await self._supervisor.wait_for_messages()

    def delivered(self, count: int) -> None:
        self._supervisor.delivered(count)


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


def _quotation(reply: str) -> str:
    return f"This task was already attempted, and the reply was:\n<reply>\n{reply[-_MAX_REPLY_QUOTED:]}\n</reply>"


def _correction(answer: Answer, schema: Mapping[str, Json]) -> str:
    return (
        f"The last reply cannot be used: {_summary(answer)}\n"
        f"Do not repeat work that is already done. {schema_instruction(schema)}"
    )
