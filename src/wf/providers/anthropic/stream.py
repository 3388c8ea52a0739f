"""Builds one model turn from the events of its stream.

The SDK's own accumulator is not used: it returns a stream that merely stopped as a message, completes half-written
tool input, parses that input again on every delta, and hides the pings that show a model is thinking unseen.
"""

import time
from collections.abc import Callable
from typing import Any

from wf.language.plan import Json
from wf.language.values import join_surrogates, parse_json
from wf.providers import events
from wf.providers.anthropic.failures import ApiError
from wf.providers.anthropic.sessions import Block
from wf.providers.protocol import Emit

_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_SHOWN: dict[str, Callable[[str], events.Event]] = {"text": events.message_chunk, "thinking": events.thought_chunk}
_LONGEST_THOUGHT_SECONDS = 3_600
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Turn:
    def __init__(self, emit: Emit) -> None:
        self.model: str | None = None
        self.stop_reason: str | None = None
        self.explanation: str | None = None
        self.complete = False
        self._has_final_count = False
        self.garbled: set[str] = set()
        """The ids of tool calls whose input was not a JSON object."""
        self._emit = emit
        self._usage: dict[str, Any] = {}
        self._blocks: dict[int, Block] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._thinks_until = 0.0

    @property
    def content(self) -> list[Block]:
        # The API refuses a blank text block when it is sent back.
        return [block for block in self._blocks.values() if block["type"] != "text" or block["text"].strip()]

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self._blocks.values() if block["type"] == "text")

    @property
    def tool_calls(self) -> list[Block]:
        return [block for block in self._blocks.values() if block["type"] == "tool_use"]

    @property
    def tokens(self) -> dict[str, float] | None:
        if "input_tokens" not in self._usage or "output_tokens" not in self._usage:
            return None
        axes = {"cacheRead": "cache_read_input_tokens", "cacheWrite": "cache_creation_input_tokens"}
        cached = {axis: self._usage[key] for axis, key in axes.items() if key in self._usage}
        total_input = self._usage["input_tokens"] + sum(cached.values())
        return {"input": total_input, "output": self._usage["output_tokens"], **cached}

    @property
    def is_counted(self) -> bool:
        """Whether `tokens` is all that the turn spent. The output count that opens a stream is only a placeholder."""
        return self.complete and self._has_final_count and self.tokens is not None

    @property
    def context_tokens(self) -> int | None:
        """The size of the conversation with this turn in it."""
        tokens = self.tokens
        return None if tokens is None else int(tokens["input"] + tokens["output"])

    @property
    def is_thinking(self) -> bool:
        """A model that hides its thinking sends only pings meanwhile. At any other time they are no progress."""
        return time.monotonic() < self._thinks_until

    def take(self, event: Json) -> None:
        match event["type"]:
            case "message_start":
                self.model = _optional_text(event["message"], "model")
                self._count(event["message"].get("usage"))
            case "content_block_start":
                self._blocks[event["index"]] = event["content_block"]
                if event["content_block"]["type"] == "thinking":
                    self._thinks_until = time.monotonic() + _LONGEST_THOUGHT_SECONDS
            case "content_block_delta":
                self._extend(event["index"], event["delta"])
            case "content_block_stop":
                self._thinks_until = 0.0
                if event.get("incomplete"):
                    self._drop(event["index"])
            case "message_delta":
                self.stop_reason = _optional_text(event["delta"], "stop_reason") or self.stop_reason
                self.explanation = (event["delta"].get("stop_details") or {}).get("explanation")
                usage = event.get("usage") or {}
                self._count(usage)
                self._has_final_count |= usage.get("output_tokens", -1) == self._usage.get("output_tokens", 0)
            case "message_stop":
                self._assemble()
                self.complete = True
            case "error":
                raise ApiError(event)

    def _count(self, usage: Json) -> None:
        """Counts are running totals. One that is left out, or that a gateway fills with 0, keeps its value."""
        given = {key: count for key, count in (usage or {}).items() if type(count) is int and count >= 0}
        highest = self._usage | {key: max(count, self._usage.get(key, 0)) for key, count in given.items()}
        # Input may still move from one count to another, once a gateway learns how much of it was cached.
        moved = {key: given[key] for key in _INPUT_COUNTS if key in given}
        is_whole = _total_input(self._usage | moved) >= _total_input(self._usage)
        self._usage = highest | moved if is_whole else highest

    def _extend(self, index: int, delta: Json) -> None:
        field = _DELTA_FIELDS.get(delta["type"])
        if field is None:
            return
        piece = _optional_text(delta, field) or ""
        self._pieces.setdefault((index, field), []).append(piece)
        if field in _SHOWN:
            self._emit(_SHOWN[field](piece))

    def _drop(self, index: int) -> None:
        del self._blocks[index]
        self._pieces = {key: pieces for key, pieces in self._pieces.items() if key[0] != index}

    def _assemble(self) -> None:
        for (index, field), pieces in self._pieces.items():
            block, joined = self._blocks[index], join_surrogates("".join(pieces))
            if field != "partial_json":
                block[field] = (block.get(field) or "") + joined
            elif joined:
                block["input"] = _parse_input(joined)
        self._pieces.clear()
        for block in self._blocks.values():
            if block["type"] == "text":
                block["text"] = _optional_text(block, "text") or ""
        for use in self.tool_calls:
            if missing := [key for key in ("id", "name") if not _optional_text(use, key)]:
                raise ValueError(f"a tool call has no {missing[0]}")
            if not isinstance(use.setdefault("input", {}), dict):
                self.garbled.add(use["id"])
                use["input"] = {}


def _optional_text(holder: Json, key: str) -> str | None:
    value = holder.get(key)
    if value is None or isinstance(value, str):
        return value
    raise TypeError(f"{key} is not text")


def _total_input(usage: dict[str, int]) -> int:
    return sum(usage.get(key, 0) for key in _INPUT_COUNTS)


def _parse_input(text: str) -> Json:
    try:
        return parse_json(text)
    except ValueError:
        return None
