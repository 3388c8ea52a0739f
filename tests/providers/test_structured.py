import asyncio

import pytest

from tests.providers.anthropic.harness import Overseer
from wf.language.capabilities import Capabilities
from wf.providers.protocol import AgentReply, AgentRequest, Meter, OutputContractError, ProviderError, SessionLostError
from wf.providers.structured import SchemaMissError, add_meter, call_structured, find_answer

SCHEMA = {"type": "object", "required": ["kind"], "properties": {"kind": {"enum": ["bug", "idea"]}}}
BUG = '{"kind": "bug"}'


class Scripted:
    def __init__(self, *replies, costs=(0.5,) * 4):
        self.replies, self.costs, self.requests, self.meter = replies, costs, [], Meter()

    async def call(self, request, meter, emit):
        index = len(self.requests)
        self.requests.append(request)
        if isinstance(self.replies[index], SessionLostError):
            raise self.replies[index]
        request.supervisor.session_began(f"session-{index}")
        meter.called, meter.tokens, meter.cost_usd = True, {"input": 10, "output": 1}, self.costs[index]
        request.supervisor.check()
        if isinstance(self.replies[index], BaseException):
            meter.tokens_unknown = True
            raise self.replies[index]
        return AgentReply(self.replies[index], f"session-{index}")

    def ask(self, mode, resumes=True, **fields):
        request = AgentRequest("p", "Sort it.", ".", {}, ".", schema=SCHEMA, session="earlier", **fields)
        can = Capabilities(structured_output=mode, resumes=resumes)
        return asyncio.run(call_structured(self, can, request, self.meter, [].append))


@pytest.mark.parametrize("mode", ["native", "strict"])
def test_a_native_provider_gets_the_schema(mode):
    provider = Scripted(f" {BUG}\n")
    assert provider.ask(mode) == ((BUG, "session-0"), {"kind": "bug"})
    assert (provider.requests[0].schema, provider.requests[0].prompt) == (SCHEMA, "Sort it.")


@pytest.mark.parametrize("mode", ["native", "strict", "prompt"])
@pytest.mark.parametrize("reply", ['{"kind": "Bug"}', "It is a bug.", SchemaMissError("withheld", "session-0")])
def test_any_miss_is_asked_for_again_in_its_own_session(mode, reply):
    provider = Scripted(reply, BUG)
    assert provider.ask(mode, was_cut_short=True) == ((BUG, "session-1"), {"kind": "bug"})
    second = provider.requests[1]
    assert (second.session, second.was_cut_short) == ("session-0", False)
    assert "Sort it." not in second.prompt and '"enum": ["bug", "idea"]' in second.prompt


def test_the_supervisor_sees_the_whole_spend_during_a_reask():
    provider, seen = Scripted("prose", "prose", BUG), []
    overseer = Overseer(on_check=lambda: seen.append(provider.meter.tokens["input"]))
    provider.ask("native", supervisor=overseer)
    assert seen == [10, 20, 30] and overseer.sessions == ["session-0", "session-1", "session-2"]


def test_a_session_lost_before_a_reask_does_not_lose_the_work():
    provider, overseer = Scripted("It is a bug.", SessionLostError(), BUG), Overseer()
    assert provider.ask("native", supervisor=overseer) == ((BUG, "session-0"), {"kind": "bug"})
    assert "It is a bug." in provider.requests[2].prompt and overseer.sessions == ["session-0"]


@pytest.mark.parametrize("mode", ["native", "prompt"])
def test_no_output_is_transient_rather_than_a_miss(mode):
    with pytest.raises(ProviderError) as caught:
        Scripted(" \n").ask(mode)
    assert caught.value.failure_class == "transient"


def test_without_sessions_a_reask_has_the_task_the_reply_and_the_errors():
    provider = Scripted('{"kind": "other"}', BUG)
    assert provider.ask("prompt", resumes=False) == ((BUG, "session-0"), {"kind": "bug"})
    first, second = provider.requests
    assert (first.schema, first.session, second.schema, second.session) == (None, "earlier", None, None)
    assert '"enum": ["bug", "idea"]' in first.prompt
    assert second.prompt.startswith(first.prompt) and '{"kind": "other"}' in second.prompt
    assert find_answer('{"kind": "other"}', SCHEMA).errors[0] in second.prompt
    assert provider.meter == Meter(called=True, tokens={"input": 20, "output": 2}, cost_usd=1.0)


def test_reasks_are_bounded_and_all_counted():
    provider = Scripted(*["prose"] * 5, costs=(0.5, None, 0.5, 0.5))
    with pytest.raises(OutputContractError, match="not JSON"):
        provider.ask("prompt")
    assert len(provider.requests) == 4
    assert provider.meter == Meter(called=True, tokens={"input": 40, "output": 4}, cost_usd=1.5, cost_partial=True)


@pytest.mark.parametrize("ending", [asyncio.CancelledError(), ProviderError("transient", "cut")])
def test_an_interrupted_reask_is_counted(ending):
    provider = Scripted("prose", ending)
    with pytest.raises(type(ending)):
        provider.ask("prompt")
    assert (provider.meter.cost_usd, provider.meter.tokens_unknown) == (1.0, True)


def test_adding_meters_never_invents_a_zero():
    total = Meter()
    add_meter(total, Meter(called=True))
    assert total == Meter(called=True)
    add_meter(total, Meter(called=True, cost_usd=0.0, turns=2))
    assert total == Meter(called=True, cost_usd=0.0, cost_partial=True, turns=2)


@pytest.mark.parametrize(
    "text",
    [
        f"```json\r\n{BUG}\r\n```",
        f'Here is the "answer": {BUG}. See [1] and {{this}}.',
        f'First I thought {{"kind": "idea"}}, but:\n{BUG}',
        'So: {"kind": "bug", "why": "a } and a \\" and ```"}',
    ],
)
def test_json_is_found_in_prose(text):
    answer = find_answer(text, SCHEMA)
    assert (answer.value["kind"], answer.errors) == ("bug", [])


@pytest.mark.parametrize(
    "text",
    [
        f'{{"items": [{BUG}, {{"kind": "id',
        f'{{"a": oops, "b": {BUG}}}',
        f'Like {BUG}. Mine: {{"kind": "other"}}',
        f'Like {BUG}. Mine: {{"kind": "idea",}}',
        f'Like {BUG}. Mine: {{"kind": "id',
        '{"kind": "bug", "n": NaN}',
        "[" * 100_000,
    ],
    ids=lambda text: text[:40],
)
def test_a_fragment_or_a_draft_is_not_the_answer(text):
    assert find_answer(text, SCHEMA).errors


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("I could not finish.\n- [ ] read the files", None),
        ("I could not check [1] because it is gone.", None),
        ("I got as far as `main() {}`", None),
        ("Nothing is wrong:\n[]", []),
        ("The lines are: `[1, 2]`.", [1, 2]),
    ],
)
def test_brackets_in_prose_are_an_answer_only_if_they_stand_apart(text, value):
    answer = find_answer(text, {"type": ["array", "object"]})
    assert (answer.value, bool(answer.errors)) == (value, value is None)


def test_a_fenced_scalar_is_found():
    assert find_answer("It is:\n```json\n42\n```", {"type": "integer"}) == ("42", 42, [])
