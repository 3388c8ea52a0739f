import base64
import io
import json
import random

import pytest
from PIL import Image

from tests.providers.anthropic.harness import DONE, frames, text, use
from wf.providers.protocol import ProviderError

LOOK = use("Read", file_path="shot.png")
RAW_LOOK = frames(
    [{"type": "tool_use", "id": "a", "name": "Read", "input": {"file_path": "shot.png"}}], stop_reason="tool_use"
)


def sizes(body):
    results = (block for message in body["messages"] for block in message["content"] if "tool_use_id" in block)
    images = (part for result in results for part in result["content"] if part["type"] == "image")
    return [Image.open(io.BytesIO(base64.b64decode(image["source"]["data"]))).size for image in images]


def draw(agent, *size):
    Image.new("RGB", size).save(agent.cwd / "shot.png")


def test_an_image_that_fits_is_sent_as_it_is(agent):
    draw(agent, 30, 20)
    agent.call(LOOK, DONE)
    (image,) = agent.results()[0]["content"]
    assert base64.b64decode(image["source"]["data"]) == (agent.cwd / "shot.png").read_bytes()


def test_a_tall_image_is_scaled_and_the_model_is_told(agent):
    draw(agent, 900, 9000)
    assert "900x9000" in agent.tool(LOOK)[0] and sizes(agent.bodies[-1]) == [(200, 2000)]


def test_a_heavy_image_is_made_lighter(agent):
    Image.frombytes("RGB", (1400, 1400), random.Random(0).randbytes(1400 * 1400 * 3)).save(agent.cwd / "shot.png")
    agent.call(LOOK, DONE)
    assert sizes(agent.bodies[-1]) == [(1400, 1400)] and len(json.dumps(agent.bodies[-1])) < 5 * 2**20


def test_a_damaged_image_is_not_sent(agent):
    (agent.cwd / "shot.png").write_bytes(b"\x89PNG\r\n\x1a\nand no more")
    assert "damaged" in agent.tool(LOOK)[0] and not sizes(agent.bodies[-1])


def test_the_older_images_go_before_a_request_holds_too_many(agent, monkeypatch):
    monkeypatch.setattr("wf.providers.anthropic.attachments._MAX_IN_A_REQUEST", 3)
    draw(agent, 2, 2)
    session = agent.call(*[LOOK] * 5, DONE).session
    assert [len(sizes(body)) for body in agent.bodies] == [0, 1, 2, 3, 2, 3]
    agent.call(DONE, session=session)
    assert len(sizes(agent.bodies[0])) == 3


def test_images_are_scaled_to_the_limit_that_the_api_names(raw_agent):
    draw(raw_agent, 400, 200)
    details = {"error_code": "image_dimensions_too_large", "max_side_length_pixels": 100}
    refusal = 400, "application/json", json.dumps({"error": {"type": "invalid_request_error", "details": details}})
    assert raw_agent.call(RAW_LOOK, refusal, frames(text("done"))).text == "done"
    assert sizes(raw_agent.bodies[-1]) == [(100, 50)]


@pytest.mark.parametrize("status", [400, 413])
def test_an_attachment_that_the_api_refuses_is_left_out(agent, status):
    draw(agent, 2, 2)
    assert agent.call(LOOK, {"status": status}, DONE).text == "done"
    assert "image removed" in agent.results()[0]["content"][0]["text"]
    with pytest.raises(ProviderError):
        agent.call(LOOK, {"status": status, "repeat": True})
    assert len(agent.bodies) == 3
