"""The engine's side of one call to a provider while it lasts: what it logs, and what it lets the agent do next."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from wf.engine.base.failures import InterruptedWorkError
from wf.engine.base.ownership import TICK_SECONDS
from wf.engine.context.attempt import Attempt
from wf.engine.log.journal import BATCH_SECONDS, STREAM_BATCH_SECONDS
from wf.engine.work.billing import Bill
from wf.language.plan import Action
from wf.language.values import join_surrogates
from wf.providers.protocol import ProviderError, Supervisor
from wf.records.clock import now
from wf.records.conversations import SESSION_BEGAN, STEER_DELIVERED


class Supervision(Supervisor):
    def __init__(
        self,
        attempt: Attempt[Action],
        provider: str,
        idle: asyncio.Timeout,
        idle_seconds: float,
        on_refusal: Callable[[ProviderError, float | None], Awaitable[None]],
        in_prompt: Sequence[str],
        bill: Bill,
    ) -> None:
        """`in_prompt` has the ids of the messages that the call's prompt already holds."""
        self._attempt, self._provider, self._on_refusal, self._in_prompt = attempt, provider, on_refusal, in_prompt
        self._idle, self._idle_seconds = idle, idle_seconds
        self._bill, self.meter = bill, bill.meter
        self.tools_used = self.messages_given = 0

    def hear(self, event: dict[str, Any] | None) -> None:
        if event and event["type"] == "tool_call":
            self.tools_used += 1
            self._bill.count()  # A tool may take long. Other agents share the budget, and the process may die.
        self.put_off_idle_timeout()

    def put_off_idle_timeout(self, more_seconds: float = 0) -> None:
        if not self._idle.expired():
            self._idle.reschedule(asyncio.get_running_loop().time() + self._idle_seconds + more_seconds)

    def session_began(self, session: str) -> None:
        self._attempt.log(SESSION_BEGAN, {"provider": self._provider, "session": session})
        self.prompt_arrived()
        self._attempt.journal.commit()

    def prompt_arrived(self) -> None:
        self._note_delivery(self._in_prompt)
        self._in_prompt = ()

    def check(self) -> None:
        self._bill.count()
        if self._attempt.run.hold:
            raise InterruptedWorkError
        self._attempt.run.budgets.admit_request()

    async def refused(self, error: ProviderError, own_delay_ms: float | None = None) -> None:
        if not self._idle.expired():
            self._idle.reschedule(None)
        await self._on_refusal(error, own_delay_ms)
        self.put_off_idle_timeout((own_delay_ms or 0) / 1000)

    def messages(self) -> Sequence[str]:
        return [self._attempt.steering[key] for key in self._waiting()]

    async def wait_for_messages(self) -> Sequence[str]:
        while not self._waiting():
            await asyncio.sleep(TICK_SECONDS / 4)
        return self.messages()

    def delivered(self, count: int) -> None:
        self._note_delivery(self._waiting()[:count])

    def _waiting(self) -> list[str]:
        return [key for key in self._attempt.steering if key not in self._in_prompt]

    def _note_delivery(self, ids: Sequence[str]) -> None:
        self.messages_given += len(ids)
        if ids:
            self._attempt.journal.add(STEER_DELIVERED, self._attempt.path, {"ids": list(ids)})


TEXT_EVENTS = ("agent_message_chunk", "agent_thought_chunk")


class ProviderEvents:
    """Writes what an agent says and does to the log, a few times a second and never a commit per chunk."""

    def __init__(self, attempt: Attempt[Action], on_sign_of_life: Callable[[dict[str, Any] | None], None]) -> None:
        self._attempt, self._on_sign_of_life = attempt, on_sign_of_life
        self._text_type = ""
        self._text: list[str] = []
        self._timer: asyncio.TimerHandle | None = None
        self._closed = False

    def emit(self, event: dict[str, Any] | None) -> None:
        if self._closed:
            return
        self._on_sign_of_life(event)
        if event is None:
            return
        if event["type"] != self._text_type:
            self._write_text()
        if event["type"] not in TEXT_EVENTS:
            self._write(event)
            return
        self._text_type = event["type"]
        self._text.append(event["text"])
        self._timer = self._timer or asyncio.get_running_loop().call_later(STREAM_BATCH_SECONDS, self._write_lines)

    def close(self) -> None:
        self._closed = True
        self._write_text()

    def _write_lines(self) -> None:
        """The last line waits for its end: half of a secret in each of two events would get past the masking."""
        text = "".join(self._text)
        cut = text.rfind("\n") + 1
        self._text = [text[:cut]]
        self._write_text()
        self._text = [text[cut:]]

    def _write_text(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
        text, self._text, self._timer = join_surrogates("".join(self._text)), [], None
        if text:
            self._write({"type": self._text_type, "text": text})

    def _write(self, event: dict[str, Any]) -> None:
        attempt = self._attempt
        data = {"attemptId": attempt.id, "seq": attempt.processes.events_seen, "observedAt": now(), "event": event}
        attempt.processes.events_seen += 1
        # After a crash, the agent is told which tool call was cut short, so the start of one does not wait.
        within = BATCH_SECONDS if event["type"] == "tool_call" else STREAM_BATCH_SECONDS
        attempt.journal.add("provider_event", attempt.path, data, within)
