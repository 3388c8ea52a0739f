import pytest

from tests.providers.agents.harness import DONE
from tests.support import model_server

pytestmark = pytest.mark.parametrize("backend", ["opencode"])


def test_a_stream_that_breaks_before_its_first_event_leaves_tokens_unknown(agent, monkeypatch):
    send = model_server._Handler._stream
    monkeypatch.setattr(
        model_server._Handler, "_stream", lambda self, frames, sent: send(self, frames, sent if sent == frames else [])
    )
    assert agent.call({"text": "lost", "cut": True}, DONE).text == "done"
    assert (agent.tokens, agent.meter.tokens_unknown) == ((1000, 100), True)


def test_a_refused_request_that_is_repeated_leaves_the_count_whole(agent):
    assert agent.call({"status": 429, "headers": {"retry-after": "0"}}, DONE).text == "done"
    assert (agent.tokens, agent.meter.tokens_unknown) == ((1000, 100), False)
