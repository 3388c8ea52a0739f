"""What an agent said and did, as a person reads it: chunks joined, and each tool call with its result."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import Any

MOST_KEPT = 200
TELLING_INPUTS = ("command", "pattern", "file_path", "notebook_path", "path", "url", "query", "description")
KINDS = {
    "agent_message_chunk": "message",
    "agent_thought_chunk": "thought",
    "tool_call": "tool",
    "warning": "warning",
    "compaction": "compaction",
}


class Remark:
    def __init__(self, number: int, kind: str, event: Mapping[str, Any]) -> None:
        self.number, self.kind, self.event = number, kind, dict(event)
        self.chunks: list[str] = [event["text"]] if "text" in event else []

    @property
    def title(self) -> str:
        """Of a tool call. Claude Code gives none, so there it is the input that says most."""
        given = self.event.get("rawInput")
        inputs = map(given.get, TELLING_INPUTS) if isinstance(given, dict) else ()
        return next((each for each in (self.event.get("title"), *inputs) if each and isinstance(each, str)), "")


class Conversation:
    def __init__(self) -> None:
        self.remarks: deque[Remark] = deque(maxlen=MOST_KEPT)
        self.length = 0

    def hear(self, event: Mapping[str, Any]) -> None:
        kind = KINDS.get(event["type"])
        if event["type"] == "tool_call_update":
            calls = (each for each in reversed(self.remarks) if each.event.get("toolCallId") == event["toolCallId"])
            if call := next(calls, None):
                call.event.update(event)
        elif "text" in event and self.remarks and self.remarks[-1].kind == kind:
            self.remarks[-1].chunks.append(event["text"])
        elif kind is not None and event.get("phase") != "started":
            self.length += 1
            self.remarks.append(Remark(self.length, kind, event))
