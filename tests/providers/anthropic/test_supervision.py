import itertools
import json

import pytest

from tests.providers.anthropic.harness import DONE, Overseer, StopError, bash, frames, text, use
from wf.providers.protocol import ProviderError
from wf.providers.structured import SchemaMissError

THINKING = [{"type": "thinking", "thinking": "Hm."}, {"type": "signature_delta", "signature": "signed"}]


def mark(number):
    return use("Bash", command=f"echo {number} >> marks")


def marks(agent):
    return [int(word) for word in (agent.cwd / "marks").read_text().split()]


def stop_at(number):
    checks = itertools.count(1)

    def check():
        if next(checks) == number:
            raise StopError

    return Overseer(on_check=check)


def test_with_every_eighth_request_refused_none_is_paid_for_twice(agent):
    script = [*map(mark, range(40)), DONE]
    for place in range(7, 46, 8):
        script.insert(place, {"status": 429})
    overseer = Overseer(patience=5)
    assert agent.call(*script, supervisor=overseer).text == "done"
    assert marks(agent) == list(range(40)) and agent.bodies[7] == agent.bodies[8]
    assert (agent.meter.tokens["input"], agent.meter.tokens_unknown, agent.meter.turns) == (41_000, False, 41)


@pytest.mark.parametrize("fault", [{"cut": True}, {"stream_error": 529}, {"stop_reason": "server_timeout"}])
def test_a_broken_stream_is_repeated_and_counted_but_never_looks_like_progress(agent, fault):
    seen = []
    overseer = Overseer(patience=2, on_check=lambda: seen.append(agent.meter.tokens))
    broken = mark(9) | fault
    assert agent.call(mark(0), broken, broken, DONE, supervisor=overseer).text == "done"
    assert marks(agent) == [0] and seen[1] == seen[2] == seen[3] and agent.meter.tokens["input"] == 4000


def test_a_refused_summary_is_repeated(agent):
    script = use("Bash", command="seq 5000"), {"status": 500}, {"text": "Counted."}, DONE
    agent.call(*script, settings={"compact_at_tokens": 5000}, supervisor=Overseer(patience=1))
    assert agent.bodies[1] == agent.bodies[2] and "Counted." in json.dumps(agent.bodies[3])


def test_a_stopped_call_goes_on_with_the_very_request_that_it_did_not_send(agent):
    overseer = stop_at(3)
    with pytest.raises(StopError):
        agent.call(mark(0), mark(1), supervisor=overseer)
    assert agent.meter.tokens["input"] == 2000
    assert agent.call(DONE, **overseer.going_on).text == "done"
    assert len(agent.bodies[0]["messages"]) == 5 and "Carry on." not in json.dumps(agent.bodies)
    assert marks(agent) == [0, 1] and agent.meter.tokens["input"] == 1000


def test_the_session_holds_the_prompt_before_the_first_reply(agent):
    overseer = Overseer()
    agent.cancel_when(lambda: agent.server.requests, {"silent": True}, supervisor=overseer)
    first = agent.bodies[0]
    agent.call(DONE, **overseer.going_on)
    assert agent.bodies == [first]


def test_calls_that_were_cut_short_are_closed_and_finished_ones_keep_their_results(raw_agent):
    commands = {"a": "echo kept", "b": "touch in; sleep 60", "c": "touch never"}
    calls = [bash(name, json.dumps({"command": command})) for name, command in commands.items()]
    overseer = Overseer()
    raw_agent.cancel_when((raw_agent.cwd / "in").exists, frames(*calls, stop_reason="tool_use"), supervisor=overseer)
    raw_agent.call(frames(text("done")), **overseer.going_on)
    *results, prompt = raw_agent.results()
    said = [result["content"][0]["text"] for result in results]
    assert said[0] == "kept\n" and "may have done" in said[1] and "not run" in said[2]
    assert prompt["text"] == "Carry on." and not (raw_agent.cwd / "never").exists()


def test_a_session_cut_at_any_byte_goes_on_as_a_conversation_that_the_api_takes(agent):
    overseer = Overseer()
    path = agent.sessions / f"{agent.call(mark(0), mark(1), DONE, supervisor=overseer).session}.json"
    whole, going_on = path.read_bytes(), overseer.going_on
    ends = list(itertools.accumulate(map(len, whole.splitlines(keepends=True))))
    for size in sorted({end + shift for end in ends[1:] for shift in (-1, 0, 1, 40)}):
        path.write_bytes(whole[:size])
        agent.call(DONE, **going_on)
        sent = json.dumps(messages := agent.bodies[0]["messages"])
        assert messages[0]["content"][0]["text"] == "Go." and messages[-1]["role"] == "user"
        assert sent.count('"type": "tool_use"') == sent.count('"type": "tool_result"')
        assert path.read_bytes() == whole[:size]


def test_what_a_former_owner_writes_after_the_fork_is_no_part_of_it(agent):
    root = agent.call(DONE).session
    child = agent.call(DONE, session=root).session
    with (agent.sessions / f"{root}.json").open("a") as file:
        file.write(json.dumps({"messages": [{"role": "user", "content": [{"type": "text", "text": "late"}]}]}) + "\n")
    agent.call(DONE, session=child)
    assert "late" not in json.dumps(agent.bodies[0]["messages"])


def test_a_session_stored_in_one_piece_can_be_continued(agent):
    identity = "00000000-0000-4000-8000-000000000000"
    messages = [{"role": role, "content": [{"type": "text", "text": "Hi."}]} for role in ("user", "assistant")]
    agent.sessions.mkdir(parents=True)
    stored = {"parent": None, "context_tokens": 9, "messages": messages}
    (agent.sessions / f"{identity}.json").write_text(json.dumps(stored))
    agent.call(DONE, session=identity)
    assert agent.bodies[0]["messages"][:2] == messages


@pytest.mark.parametrize("rules", ["", "New rules."])
def test_thinking_goes_on_only_while_all_before_it_is_unchanged(raw_agent, rules):
    overseer = stop_at(2)
    with pytest.raises(StopError):
        raw_agent.call(frames(THINKING, bash("a", '{"command": "true"}'), stop_reason="tool_use"), supervisor=overseer)
    (raw_agent.cwd / "AGENTS.md").write_text(rules)
    raw_agent.call(frames(text("done")), **overseer.going_on)
    assert ("signed" in json.dumps(raw_agent.bodies)) == (not rules)


def test_a_summary_after_going_on_is_followed_by_the_real_task(agent):
    overseer = stop_at(2)
    small = {"compact_at_tokens": 5000}
    with pytest.raises(StopError):
        agent.call(use("Bash", command="seq 5000"), prompt="Count.", settings=small, supervisor=overseer)
    agent.call({"text": "Counted."}, DONE, settings=small, **overseer.going_on)
    assert agent.results()[0]["text"].endswith("Count.")


def test_steering_follows_the_tool_results_and_outlasts_a_failure(agent):
    overseer = Overseer()

    def steer(_):
        overseer.waiting.append("Stay in Python.")
        return mark(0)

    with pytest.raises(ProviderError):
        agent.call(steer, {"status": 500}, supervisor=overseer)
    agent.call(DONE, **overseer.going_on)
    assert [block.get("text") for block in agent.results()] == [None, "Stay in Python."] and not overseer.waiting


def test_steering_during_the_final_answer_is_not_called_delivered(agent):
    overseer = stop_at(2)
    agent.call(lambda _: overseer.waiting.append("Late.") or DONE, supervisor=overseer)
    assert overseer.waiting == ["Late."]


def test_a_reply_that_the_api_could_not_hold_to_the_schema_is_left_out_of_the_session(agent):
    with pytest.raises(SchemaMissError) as caught:
        agent.call(mark(0), {"text": "garbage", "stop_reason": "schema_enforcement_failed"})
    agent.call(DONE, session=caught.value.session)
    assert "tool_result" in json.dumps(agent.bodies) and "garbage" not in json.dumps(agent.bodies)
