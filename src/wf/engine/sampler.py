"""Samples of the checkout, shared by the nodes that start together."""

from __future__ import annotations

import asyncio
from typing import Any

from wf.host.checkout import Checkout, not_git


class Sampler:
    def __init__(self, checkout: Checkout) -> None:
        self.checkout = checkout
        self._one_at_a_time = asyncio.Lock()
        self._begun = 0
        self._latest: tuple[int, dict[str, Any]] = (0, {})

    async def sample(self) -> dict[str, Any]:
        """An observation that began after this call did."""
        if self.checkout.is_outside_git():
            return not_git()
        begun_before = self._begun
        async with self._one_at_a_time:
            if self._latest[0] <= begun_before:
                # One turn of the loop lets the other nodes that became ready just now ask too.
                await asyncio.sleep(0)
                self._begun += 1
                self._latest = (self._begun, await asyncio.to_thread(self.checkout.observe))
            return self._latest[1]


def differ(before: dict[str, Any] | None, after: dict[str, Any] | None) -> bool:
    """Whether two observations show different files."""
    if not before or not after or before["kind"] != "git" or after["kind"] != "git":
        return False
    return bool((before["commit"], before["worktree"]) != (after["commit"], after["worktree"]))
