"""What an agent says reaches the log in batches."""

import asyncio
from types import SimpleNamespace

from wf.engine.work import supervision
from wf.providers.events import message_chunk


def test_text_is_never_split_within_a_line_or_a_character(monkeypatch):
    monkeypatch.setattr(supervision, "STREAM_BATCH_SECONDS", 0)
    logged = []
    journal = SimpleNamespace(add=lambda kind, path, data, within: logged.append(data["event"]["text"]))
    attempt = SimpleNamespace(id="1", path="a", journal=journal, processes=SimpleNamespace(events_seen=0))

    async def speak():
        events = supervision.ProviderEvents(attempt, lambda event: None)
        for piece in ("a secret ", "phrase\nand \ud83d", "\ude00"):
            events.emit(message_chunk(piece))
            await asyncio.sleep(0.001)
        events.close()

    asyncio.run(speak())
    assert logged == ["a secret phrase\n", "and \U0001f600"]
