"""The values that go in and out of the store."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from wf.records.events import Event, RunStatus

ENDED = frozenset({"completed", "failed", "cancelled"})
UNFINISHED = ("pending", "running", "paused")
SEAL = "exact_in"
"""The key under which a masked record names the private file with its exact fields."""

# ASCII output keeps NUL and lone surrogates, which neither database takes as text, as harmless escapes.
encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def decode(text: str | None) -> Any:
    return None if text is None else json.loads(text)


def without_seal(event: Event) -> Event:
    if SEAL not in event["data"]:
        return event
    return {**event, "data": {key: value for key, value in event["data"].items() if key != SEAL}}


class Lens:
    """What a reader sees of text that an earlier wf stored unmasked. This one changes nothing."""

    def text(self, text: str) -> str:
        return text

    def event(self, event: Event) -> Event:
        return event


class RunRow(NamedTuple):
    """A run as last committed. `document` holds the keys of its public row that change rarely."""

    id: str
    project: str
    root_id: str
    parent_id: str | None
    status: RunStatus
    document: dict[str, Any]
    schema_version: int
    epoch: int = 0
    owner: dict[str, Any] | None = None
    heartbeat_at: str | None = None
    last_activity_at: str | None = None
    active: list[dict[str, Any]] | None = None
    totals: dict[str, Any] | None = None
    charged: tuple[float, float, float] = (0, 0, 0)
    """`Usage`'s tokens, cost and list price, here and in child runs. `totals` has a call only once its node ends."""

    @property
    def is_remote(self) -> bool:
        """Whether a cluster's workers drive it."""
        return "host_id" in self.document

    @property
    def host_id(self) -> str:
        """The run that a process claims in order to drive this one: itself, or one above it."""
        return str(self.document.get("host_id", self.root_id))

    @property
    def is_placed(self) -> bool:
        """Whether a worker claims it by itself. A child that is not placed is driven along with its parent."""
        return self.document.get("host_id") == self.id


class Usage(NamedTuple):
    """What counts against a budget."""

    work_units: int = 0
    tokens: float = 0
    cost: float = 0
    """As providers reported it."""
    listed: float = 0
    """The list price of what they reported no cost for."""
    set_aside: float = 0
    """The dollars that stand in for lost counts. Only `max_spend_usd` reads them."""


class Message(NamedTuple):
    """A request to a run's owner. A run takes one message per `subject`, so the first answer stands."""

    run_id: str
    subject: str
    data: dict[str, Any]


class Change:
    """What one transaction writes to a run. An attribute left at None stays as it is."""

    def __init__(self) -> None:
        self.events: list[Event] = []
        self.status: RunStatus | None = None
        self.document: dict[str, Any] | None = None
        self.launch: dict[str, Any] | None = None
        self.totals: dict[str, Any] | None = None
        self.active: list[dict[str, Any]] | None = None
        self.budget: dict[str, Any] | None = None
        self.usage: Usage | None = None
        self.pauses: dict[str, dict[str, Any] | None] = {}
        """By occurrence: a pending entry opens that pause, and None closes it."""
        self.outcomes: dict[str, str | None] = {}
        """By subject: what became of a message. None puts it back among those that wait."""
        self.for_parent: Message | None = None
        self.release = False
        self.durable = False

    @property
    def is_empty(self) -> bool:
        return not (self.events or self.pauses or self.outcomes or self.usage) and all(
            value is None for value in (self.status, self.document, self.launch, self.active, self.budget)
        )
