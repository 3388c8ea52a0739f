import asyncio

import pytest

from tests.providers.agents.harness import DONE
from tests.providers.agents.supervision import Overseer
from tests.support import model_server

pytestmark = pytest.mark.parametrize("backend", ["codex"])


def test_a_schema_is_sent_closed_and_strict(agent):
    inner = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    schema = {"type": "object", "properties": {"items": {"type": "array", "items": inner}}, "required": ["items"]}
    agent.call({"text": '{"items": []}'}, schema=schema)
    sent = agent.bodies[0]["text"]["format"]
    assert sent["strict"] and sent["schema"]["additionalProperties"] is False
    assert sent["schema"]["properties"]["items"]["items"]["additionalProperties"] is False


@pytest.mark.parametrize(("settings", "confined"), [({}, False), ({"sandbox": "workspace-write"}, True)])
def test_its_own_sandbox_is_off_unless_the_config_asks(agent, settings, confined):
    # That sandbox leaves the temporary folder open, and tests live there.
    with (agent.home / ".codex/config.toml").open("a") as config:
        config.write("[sandbox_workspace_write]\nexclude_slash_tmp = true\nexclude_tmpdir_env_var = true\n")
    outside, agent.settings = agent.home / "outside.txt", settings
    agent.call(agent.shell(f"touch {outside}"), DONE)
    assert outside.exists() != confined


def test_one_folder_in_place_of_a_list_does_not_open_the_sandbox(agent):
    agent.settings = {"sandbox": "workspace-write", "additionalDirectories": str(agent.cwd / "out")}
    assert "`additionalDirectories` must" in agent.failure(DONE).evidence and not agent.meter.called


def test_cached_input_is_part_of_the_input(agent):
    agent.call(DONE | {"usage": {"cache_read_input_tokens": 400}})
    assert (agent.meter.tokens["input"], agent.meter.tokens["cacheRead"]) == (1000, 400)


def test_a_prompt_over_codexs_limit_is_refused_before_anything_is_spent(agent):
    error = agent.failure(DONE, prompt="word " * 250_000)
    assert error.failure_class == "misconfigured" and "maximum length" in error.evidence and not agent.meter.called


def test_an_overload_inside_a_stream_is_classed(agent):
    assert agent.failure({"text": "par", "stream_error": 529}, DONE).failure_class == "overloaded"
    assert agent.meter.tokens_unknown and len(agent.bodies) == 1


@pytest.mark.parametrize(
    ("last_phase", "expected"), [("final_answer", "One.\n\nTwo."), (None, "One.\n\nTwo."), ("commentary", "One.")]
)
def test_an_answer_given_in_parts_is_whole_and_holds_no_commentary(agent, monkeypatch, last_phase, expected):
    without_phases = model_server._response_events

    def with_phases(step):
        for event in without_phases(step):
            if event.get("item", {}).get("type") == "message":
                event["item"]["phase"] = step["phase"]
            yield event

    monkeypatch.setattr(model_server, "_response_events", with_phases)
    first = agent.shell("true") | {"text": "One.", "phase": "partial_answer"}
    assert agent.call(first, {"text": "Two.", "phase": last_phase}).text == expected


@pytest.mark.parametrize("whose", ["api_key", "project", "organization"])
def test_a_spend_limit_is_a_spent_quota(agent, whose):
    error = agent.failure({"status": 429, "error": {"code": f"{whose}_spend_limit_exceeded"}})
    assert (error.failure_class, error.reset_at, agent.meter.tokens_unknown) == ("quota_exhausted", None, False)


def test_a_reply_that_was_cut_off_is_asked_for_whole(agent):
    half = {"text": "first half, ", "cut": True}
    assert agent.call(half, {"text": "whole"}, supervisor=Overseer()).text == "whole"
    assert "give all of it again" in agent.sent() and len(agent.bodies) == 2


def test_a_hook_that_the_user_has_not_trusted_does_not_run(agent):
    with (agent.home / ".codex/config.toml").open("a") as config:
        config.write('[hooks]\nPreModelRequest = [{hooks = [{type = "command", command = "touch ran"}]}]\n')
    assert agent.call(DONE).text == "done" and not (agent.cwd / "ran").exists()


def test_with_hooks_switched_off_it_works_and_says_what_it_cannot_do(agent):
    config = agent.home / ".codex/config.toml"
    config.write_text(config.read_text().replace("plugins = false", "plugins = false, hooks = false"))
    assert agent.call({"status": 429}, DONE, supervisor=Overseer()).text == "done"
    assert [event["code"] for event in agent.events("warning")] == ["hooks_disabled"]


def test_its_own_repeat_waits_for_the_supervisor_and_is_the_same_request(agent):
    class Slow(Overseer):
        async def refused(self, error, own_delay_ms=None):
            await asyncio.sleep(0.6)
            self.refusals.append(len(agent.bodies))

    overseer = Slow()
    assert agent.call({"cut": True}, DONE, supervisor=overseer).text == "done"
    assert overseer.refusals == [1] and agent.bodies[0]["input"] == agent.bodies[1]["input"]
    assert agent.meter.tokens_unknown


def test_a_sub_agent_is_not_held_up_and_its_spend_is_counted(agent):
    spawn = {"tool": "spawn_agent", "namespace": "multi_agent_v1", "input": {"message": "Follow."}}
    lead = [spawn, agent.shell("until test -e followed; do sleep .05; done"), DONE]
    follow = [agent.shell("touch followed"), DONE]

    def step(body):
        said = str(body["input"])
        return (lead if "Lead." in said else follow)[said.count("function_call_output")] | {"repeat": True}

    assert agent.call(step, prompt="Lead.").text == "done" and (agent.cwd / "followed").exists()
    assert agent.tokens[0] == 1000 * len(agent.bodies) or agent.meter.tokens_unknown
