"""Conversations on disk, written as they grow, so that a kill at any instant loses at most the message in progress.

Each call appends to a new file, one JSON record a line. The first names the session that the call continued, which is
never touched. So any session can be forked any number of times, and the disk grows only by what was said.
"""

import asyncio
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from wf.language.values import join_surrogates
from wf.providers import events
from wf.providers.protocol import Emit, SessionLostError

Block: TypeAlias = dict[str, Any]
Message: TypeAlias = dict[str, Any]
_Record: TypeAlias = dict[str, Any]

_CHARACTERS_PER_TOKEN = 4
_TOKENS_PER_ATTACHMENT = 2_000


def text_block(text: str) -> Block:
    # File names and arguments can hold lone surrogates, which no request can carry.
    return {"type": "text", "text": join_surrogates(text)}


def rough_tokens(blocks: list[Block]) -> int:
    """Only for deciding when to compact; never recorded as spend."""
    total = 0
    for block in blocks:
        if block["type"] in ("image", "document"):
            total += _TOKENS_PER_ATTACHMENT
        elif block["type"] == "tool_result":
            total += rough_tokens(block["content"])
        else:
            total += len(str(block)) // _CHARACTERS_PER_TOKEN
    return total


class Session:
    def __init__(self, folder: str, parent: str | None, emit: Emit) -> None:
        self.id: str | None = str(uuid.uuid4())
        """None once a write has failed."""
        self.messages: list[Message] = []
        self.context_tokens = 0
        """The server's last count, plus a guess at what was added since."""
        self.task = ""
        """The prompt that the agent is working on."""
        self.setting = ""
        """A digest of all that precedes the messages in a request."""
        self._folder, self._emit = Path(folder), emit
        self._file = self._path(self.id)
        self._link: _Record = {"parent": parent}
        if parent is not None:
            try:
                self._inherit(parent)
            except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
                raise SessionLostError(f"session {parent[:8]} is missing or damaged") from error

    @property
    def unanswered_calls(self) -> list[Block]:
        """The last turn's tool calls that have no result."""
        answered = set()
        for message in reversed(self.messages):
            if message["role"] == "assistant":
                calls = (block for block in message["content"] if block["type"] == "tool_use")
                return [use for use in calls if use["id"] not in answered]
            answered |= {block.get("tool_use_id") for block in message["content"]}
        return []

    def begin(self, setting: str, keeps_thinking: bool) -> None:
        self._record(**self._link, setting=setting, keeps_thinking=keeps_thinking)

    def set_task(self, prompt: str) -> None:
        content = [text_block(prompt)]
        size = self.context_tokens + rough_tokens(content)
        self._record(messages=[{"role": "user", "content": content}], context_tokens=size, is_task=True)

    def add(self, role: str, content: list[Block], context_tokens: int | None = None) -> None:
        messages = [{"role": role, "content": content}] if content else []
        self._record(messages=messages, context_tokens=context_tokens or self.context_tokens + rough_tokens(content))

    def replace(self, messages: list[Message]) -> None:
        size = sum(rough_tokens(message["content"]) for message in messages)
        self._record(parent=None, messages=_without_thinking(messages), context_tokens=size, task=self.task)

    async def sync(self) -> None:
        """What is written outlasts a kill. After this it outlasts a power cut too."""
        if self.id:
            with self._or_carry_on_unsaved():
                await asyncio.to_thread(_sync, self._file)

    def _record(self, **record: Any) -> None:
        """Never yields, so that no cancellation comes between a message and its record."""
        self._apply(record)
        if self.id:
            with self._or_carry_on_unsaved():
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                with self._file.open("a", encoding="ascii") as file:
                    file.write(json.dumps(record) + "\n")

    def _apply(self, record: _Record) -> None:
        if "parent" in record:
            inherited = self.messages if record["parent"] else []
            self.messages = inherited if record.get("keeps_thinking") else _without_thinking(inherited)
        self.messages += record.get("messages", ())
        self.context_tokens = record.get("context_tokens", self.context_tokens)
        self.setting = record.get("setting", self.setting)
        self.task = self.messages[-1]["content"][0]["text"] if "is_task" in record else record.get("task", self.task)

    @contextmanager
    def _or_carry_on_unsaved(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Failing here would throw away work that is paid for.
            self.id = None
            self._emit(events.warning("session_not_saved", f"the session cannot be continued later: {error.strerror}"))

    def _inherit(self, parent: str) -> None:
        chain: dict[str, list[_Record]] = {}
        link = self._link
        while (identity := link["parent"]) is not None:
            if identity in chain:
                raise ValueError("a session is its own ancestor")
            records = _read(self._path(identity))
            # An owner that was taken for dead may write on after the fork.
            count = link.setdefault("parent_records", len(records))
            if not 0 < count <= len(records):
                raise ValueError("a session has lost its end")
            chain[identity] = records[:count]
            link = [record for record in chain[identity] if "parent" in record][-1]
        for records in reversed(chain.values()):
            for record in records:
                self._apply(record)

    def _path(self, identity: str) -> Path:
        return self._folder / f"{uuid.UUID(identity)}.json"


def _read(path: Path) -> list[_Record]:
    *whole, rest = path.read_bytes().split(b"\n")
    records = [json.loads(line) for line in whole]
    try:
        return [*records, json.loads(rest)]
    except ValueError:  # Nothing, or the part of a record that a kill left.
        return records


def _sync(path: Path) -> None:
    with path.open("ab") as file:
        os.fsync(file.fileno())


def _without_thinking(messages: list[Message]) -> list[Message]:
    """Thinking is signed for all that came before it, and the API refuses it once any of that has changed."""
    return [
        message | {"content": content}
        for message in messages
        if (content := [block for block in message["content"] if "thinking" not in block["type"]])
    ]
