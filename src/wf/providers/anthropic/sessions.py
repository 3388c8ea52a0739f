"""Conversations on disk.

A stored session never changes. Each call writes a new file holding the id of the one it continued and its own
messages, so any session can be forked any number of times and the disk grows only by what was said.
"""

import json
import os
import uuid
from pathlib import Path
from typing import Any, TypeAlias

from wf.language.values import join_surrogates
from wf.providers.protocol import SessionLostError

Block: TypeAlias = dict[str, Any]
Message: TypeAlias = dict[str, Any]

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
    def __init__(self, folder: Path) -> None:
        self.messages: list[Message] = []
        self.context_tokens = 0
        """The server's last count, plus a guess at what was added since."""
        self._folder = folder
        self._parent: str | None = None
        self._inherited = 0

    @classmethod
    def fork(cls, folder: str, parent: str | None) -> "Session":
        session = cls(Path(folder))
        if parent is not None:
            try:
                session._inherit(parent)
            except (OSError, ValueError, LookupError, TypeError) as error:
                raise SessionLostError(f"session {parent[:8]} is missing or damaged") from error
        return session

    def add(self, role: str, content: list[Block], context_tokens: int | None = None) -> None:
        if content:
            self.messages.append({"role": role, "content": content})
        self.context_tokens = context_tokens or self.context_tokens + rough_tokens(content)

    def restart(self, opening: str) -> None:
        self.messages, self.context_tokens, self._parent, self._inherited = [], 0, None, 0
        self.add("user", [text_block(opening)])

    def save(self) -> str:
        identity = str(uuid.uuid4())
        own = [kept for message in self.messages[self._inherited :] if (kept := _without_thinking(message))["content"]]
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        path = self._path(identity)
        draft = path.with_suffix(".tmp")
        with draft.open("w", encoding="ascii") as file:
            file.write(json.dumps({"parent": self._parent, "context_tokens": self.context_tokens, "messages": own}))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
        return identity

    def _inherit(self, parent: str) -> None:
        chain: dict[str, Any] = {}
        link = parent
        while link is not None:
            if link in chain:
                raise ValueError("a session is its own ancestor")
            chain[link] = json.loads(self._path(link).read_bytes())
            link = chain[link]["parent"]
        self.messages = [message for stored in reversed(chain.values()) for message in stored["messages"]]
        self.context_tokens = chain[parent]["context_tokens"]
        self._parent, self._inherited = parent, len(self.messages)

    def _path(self, identity: str) -> Path:
        return self._folder / f"{uuid.UUID(identity)}.json"


def _without_thinking(message: Message) -> Message:
    """Thinking is signed for the conversation it arose in, and the next node may change model, prompt or tools."""
    content = [block for block in message["content"] if block["type"] not in ("thinking", "redacted_thinking")]
    return message | {"content": content}
