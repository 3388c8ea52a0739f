import json

import pytest

from tests.providers.anthropic.harness import DONE, use
from wf.providers.protocol import Meter, SessionLostError

SMALL_WINDOW = {"compact_at_tokens": 5000}
LONG_TOOL = use("Bash", command="seq 5000")


def said(body):
    return [block["text"] for message in body["messages"] for block in message["content"]]


def test_every_call_forks_and_leaves_the_original_alone(agent):
    root = agent.call({"text": "a1"}, prompt="q1").session
    left = agent.call({"text": "a2"}, prompt="left", session=root).session
    assert agent.meter.tokens["input"] == 1000
    right = agent.call({"text": "a3"}, prompt="right", session=root).session
    assert said(agent.bodies[0]) == ["q1", "a1", "right"]
    agent.call(DONE, prompt="on", session=left)
    assert said(agent.bodies[0]) == ["q1", "a1", "left", "a2", "on"]
    assert len({root[:8], left[:8], right[:8]}) == 3


def test_each_message_is_stored_once_and_privately(agent):
    session = agent.call(DONE, prompt="the opening").session
    for _ in range(3):
        session = agent.call(DONE, session=session).session
    assert sorted(path.read_text().count("the opening") for path in agent.sessions.iterdir()) == [0, 0, 0, 1]
    assert agent.sessions.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text('{"par')])
def test_a_lost_ancestor_is_reported_before_any_spend(agent, damage):
    root = agent.call(DONE).session
    child = agent.call(DONE, session=root).session
    damage(agent.sessions / f"{root}.json")
    with pytest.raises(SessionLostError) as caught:
        agent.call(DONE, session=child)
    assert agent.meter == Meter() and child not in str(caught.value)


def test_an_id_is_never_a_path(agent):
    session = agent.call(DONE).session
    with pytest.raises(SessionLostError):
        agent.call(DONE, session=f"../sessions/{session}")


def test_a_session_that_ended_in_silence_can_be_continued(agent):
    agent.call(DONE, prompt="two", session=agent.call({"text": ""}, prompt="one").session)
    assert len(agent.bodies[0]["messages"]) == 1 and said(agent.bodies[0]) == ["one", "two"]


def test_an_answer_survives_a_session_that_cannot_be_saved(agent):
    agent.sessions.parent.write_text("a file where the folder should be")
    assert agent.call(DONE) == ("done", None)
    assert agent.events("warning")[0]["code"] == "session_not_saved"


def test_a_long_call_is_compacted_and_the_summary_is_paid_for(agent):
    schema = {"type": "object", "properties": {"ok": {"type": "boolean"}}}
    script = LONG_TOOL, {"text": "I counted."}, {"text": "{}"}
    reply = agent.call(*script, prompt="Count.", settings=SMALL_WINDOW, schema=schema, max_turns=2)
    _, summary, after = agent.bodies
    assert summary["tool_choice"] == {"type": "none"} and "output_config" not in summary
    (opening,) = said(after)
    assert "I counted." in opening and opening.endswith("Count.") and "output_config" in after
    assert (reply.text, agent.meter.tokens["input"], agent.meter.turns) == ("{}", 3000, 2)
    assert [event["phase"] for event in agent.events("compaction")] == ["started", "completed"]
    assert [event["text"] for event in agent.events("agent_message_chunk")] == ["{}"]


def test_a_long_session_is_compacted_before_the_next_prompt(agent):
    long = agent.call({"text": "word " * 2000, "usage": {"input_tokens": 6000}}).session
    short = agent.call({"text": "Words."}, DONE, prompt="Next.", session=long, settings=SMALL_WINDOW).session
    assert "Next." not in said(agent.bodies[0]) and said(agent.bodies[1])[1] == "Next."
    agent.call(DONE, session=short, settings=SMALL_WINDOW)
    assert "Words." in json.dumps(agent.bodies) and "word word" not in json.dumps(agent.bodies)


def test_a_summary_that_was_cut_off_does_not_replace_the_history(agent):
    agent.call(LONG_TOOL, {"text": "I cou", "stop_reason": "max_tokens"}, LONG_TOOL, DONE, settings=SMALL_WINDOW)
    assert len(agent.bodies[-1]["messages"]) == 5
    assert [event["code"] for event in agent.events("warning")] == ["compaction_failed"]


def test_nothing_is_compacted_when_the_bulk_is_the_prompt(agent):
    step = use("Bash", command="true") | {"usage": {"input_tokens": 9000}}
    agent.call(step, DONE, prompt="word " * 9000, settings=SMALL_WINDOW)
    assert len(agent.bodies) == 2 and not agent.events("compaction")
