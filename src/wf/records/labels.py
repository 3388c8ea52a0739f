"""Names for people. A record's path holds a fan-out item's hash; its label holds the item's place, as in `lint[3]`."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from wf.records.events import Event, path_of

_IN_AN_ITEM = re.compile(
    r"(?P<item>(?P<outer>.*)__wf_fan_out__(?P<node>.+?)__(?:root|[0-9a-f]{16})__(?P<hash>[0-9a-f]{16}(?:-\d+)?))"
    r"(?:__(?P<inner>.+))?",
    re.DOTALL,
)
ANY_ITEM = "[]"


class Labels:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self._ordinals: dict[str, int] = {}
        self._items: dict[str, Any] = {}
        for event in events:
            self.learn(event)

    def learn(self, event: Event) -> None:
        if is_item_row(event) and "ordinal" in event["data"]:
            self._ordinals[path_of(event)] = event["data"]["ordinal"]
        elif event["event_type"] == "fan_out_instances":
            for instance in event["data"].get("instances", ()):
                path = f"{event['step_name']}__{instance['identity']}"
                self._ordinals[path], self._items[path] = instance["ordinal"], instance.get("item")

    def of(self, path: str) -> str:
        """An item whose start has not been seen is named by the beginning of its hash."""
        found = _IN_AN_ITEM.fullmatch(path) if "__wf_fan_out__" in path else None
        if found is None:
            return path
        node, inner = found["node"], found["inner"]
        item = f"{self.of(found['outer'] + node)}[{self._ordinals.get(found['item'], found['hash'][:8])}]"
        return item if inner in (None, node) else f"{item}.{inner}"

    def items_around(self, path: str) -> list[Any]:
        """The values of the items that the node is in, outermost first."""
        found = _IN_AN_ITEM.fullmatch(path) if "__wf_fan_out__" in path else None
        if found is None or found["item"] not in self._items:
            return []
        return [*self.items_around(found["outer"] + found["node"]), self._items[found["item"]]]


def in_any_item(path: str) -> str:
    """The path without what tells one item from another, as in `each[].lint`."""
    found = _IN_AN_ITEM.fullmatch(path) if "__wf_fan_out__" in path else None
    if found is None:
        return path
    item = in_any_item(found["outer"] + found["node"]) + ANY_ITEM
    return item if found["inner"] is None else f"{item}.{found['inner']}"


def is_item_row(event: Event) -> bool:
    """Such a row only restates those of the nodes inside the item."""
    return bool(event["data"].get("node", {}).get("kind") == "compose_fan_out_instance")
