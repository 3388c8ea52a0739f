"""Writes what an agent says and does to the log, a few times a second and never a commit per chunk."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from wf.engine.context.attempt import Attempt
from wf.engine.log.journal import STREAM_BATCH_SECONDS
from wf.language.plan import Action
from wf.records.clock import now

TEXT_EVENTS = ("agent_message_chunk", "agent_thought_chunk")


class ProviderEvents:
    def __init__(self, attempt: Attempt[Action], on_sign_of_life: Callable[[], None]) -> None:
        self._attempt, self._on_sign_of_life = attempt, on_sign_of_life
        self._text_type = ""
        self._text: list[str] = []
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False

    def emit(self, event: dict[str, Any] | None) -> None:
        if self._closed:
            return
        self._on_sign_of_life()
        if event is None:
            return
        if event["type"] != self._text_type:
            self._write_text()
        if event["type"] not in TEXT_EVENTS:
            self._write(event)
            return
        self._text_type = event["type"]
        self._text.append(event["text"])
        self._timer = self._timer or asyncio.get_running_loop().call_later(STREAM_BATCH_SECONDS, self._write_words)

    def close(self) -> None:
        self._closed = True
        self._write_text()

    def _write_words(self) -> None:
        """The last word waits for its end: half of a secret in each of two events would get past the masking."""
        text = "".join(self._text)
        cut = max(text.rfind(" "), text.rfind("\n")) + 1
        self._text = [text[:cut]]
        self._write_text()
        self._text = [text[cut:]]

    def _write_text(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        text, self._text, self._timer = "".join(self._text), [], None
        if text:
            self._write({"type": self._text_type, "text": text})

    def _write(self, event: dict[str, Any]) -> None:
        attempt = self._attempt
        data = {"attemptId": attempt.id, "seq": attempt.processes.events_seen, "observedAt": now(), "event": event}
        attempt.processes.events_seen += 1
        attempt.run.journal.add("provider_event", attempt.path, data, within=STREAM_BATCH_SECONDS)
