"""Gets an agent's answer without paying for any of its work twice.

A refused request is repeated. A conversation that was cut short, in this attempt or an earlier one, goes on from its
session. A provider that is out of quota or stays overloaded gives way to the next of the node's `fallback`, and when
there is none the node waits for the quota to return.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any

from wf.engine.base.failures import FailureKind, InterruptedWorkError, NodeError
from wf.engine.base.outputs import Session, Turn
from wf.engine.context.attempt import Attempt
from wf.engine.context.references import Reader
from wf.engine.context.seats import SharedSlot
from wf.engine.decide.retries import REPEATS, end_of_quota_wait, next_repeat
from wf.engine.work.backend import Backend, Opening
from wf.engine.work.billing import Bill
from wf.engine.work.pauses import quota_waits
from wf.engine.work.supervision import Supervision
from wf.language.plan import Action, Agent, AgentSettings, Retry
from wf.providers.protocol import OutputContractError, ProviderError, SessionLostError
from wf.records.clock import epoch_seconds
from wf.records.conversations import FELL_BACK, REQUEST_REPEATED, SESSION_BEGAN, STEER_DELIVERED, STEER_RECEIVED
from wf.records.measurements import NO_SPEND
from wf.records.totals import Tally
from wf.store.queues import Place

DEFAULT_RETRY = Retry(2)
FAILURE_KINDS: Mapping[str, FailureKind] = {
    "rate_limited": "rate_limited",
    "overloaded": "overloaded",
    "transient": "transient",
    "unknown": "unknown",
}
"""By the provider's failure class. The others are fatal."""
MOST_RESTARTS = 20
"""Of a program that fails in mid-turn. One that dies of its own work each time makes progress, and never finishes."""
EVENTS_SEARCHED = 200

EARLIER_WORK = (
    "\n\n---\nAn earlier attempt at this task was cut short after it had changed the checkout. Its changes are still"
    " there. Look at them first, and carry on from them instead of starting over."
)
MOVED = "\n\n---\nThe checkout is now {}, and the artifacts are in {}. Leave alone any others named earlier."
GO_ON = "You were interrupted. All that you did before is in place. Go on with the task from where you stopped."
CUT_SHORT = " This tool call did not finish, so check what it did before you repeat it: {}."
NOT_ACCEPTED = "Your work was not accepted: {}\nPut that right, and give your final answer again."


class Caller:
    """A node's agent for one attempt. Making one fills in the binding that the start row carries."""

    def __init__(self, attempt: Attempt[Action], settings: AgentSettings) -> None:
        self._attempt, self._settings = attempt, settings
        choice = attempt.run.rebound_models.get(attempt.location.site, settings.model)
        backends = [Backend(attempt, settings, each) for each in (choice, *settings.fallback)]
        # A fallback that was cut short finishes what it began, unless a resume has named a provider or a model.
        if attempt.record and (own := attempt.entry.progress.session) and not attempt.run.rebound_models:
            first = next((n for n, each in enumerate(backends) if each.model.provider == own["provider"]), 0)
            backends.insert(0, backends.pop(first))
        self.backend, *self._fallbacks = backends
        self.backend.bind()
        self._busy: list[Backend] = []
        """Those that gave way without being out of quota. A loop's later turn may fall back on them."""
        self.spends: list[Mapping[str, Any]] = []
        """One for each call to a provider, however it ended."""
        last_row = attempt.entry.data if attempt.record else {}
        self._rejection = last_row["error"] if last_row.get("failure_kind") == "output_contract" else None
        self._in_a_row = attempt.entry.progress.repeats if attempt.record else 0  # A crash gives no repeat back.
        self._restarts = 0
        self._call: Supervision | None = None
        """The latest."""
        self._time_limit: asyncio.Timeout
        """The node's `timeout`, during a call."""
        self._tools_at_refusal = 0
        self._given_up: ProviderError | None = None
        self._resets: list[tuple[float, str]] = []
        """When each spent quota returns, and whose it is."""
        self._answered_in: Mapping[str, Any] | None = None
        """The session of its last answer, which was therefore not cut short."""

    @property
    def who(self) -> dict[str, str | None]:
        return {"provider": self.backend.model.provider, "model": self.backend.model.model}

    def bind(self) -> None:
        """Have the attempt's rows name the back end that is called next, if they name another."""
        binding = self._attempt.binding
        if self.who != {"provider": binding["provider"], "model": binding["model"].get("requested")}:
            self.backend.bind()

    def backends_on(self, provider: str) -> list[Backend]:
        return [each for each in (self.backend, *self._fallbacks) if each.model.provider == provider]

    def keep_to(self, backends: Sequence[Backend]) -> None:
        self.backend, *self._fallbacks = backends
        self.bind()

    def take_spend(self) -> Mapping[str, Any]:
        """What it has spent since this was last asked."""
        spends, self.spends = self.spends, []
        if len(spends) > 1:
            return Tally.of(spends).to_spend(self._attempt.starting_spend)
        return spends[0] if spends else NO_SPEND

    async def call(self, prompt: str, reader: Reader, earlier: Session | None) -> Turn:
        """Only its own provider continues `earlier`. That raises `SessionLostError`, before spending, if it is gone."""
        attempt = self._attempt
        turn = await attempt.world.agent(attempt, prompt, partial(self._in_time, prompt, reader, earlier))
        self._answered_in = attempt.entry.progress.session
        self._fallbacks, self._busy = self._busy + self._fallbacks, []
        if earlier and earlier.provider != (provider := self.backend.model.provider):
            attempt.notice(f"{provider} answered without the conversation so far, which is on {earlier.provider}.")
        if turn.session:
            attempt.session_id = turn.session.id
            attempt.binding["sessionPreview"] = turn.session.id[:8]
        return turn

    def _forget_session(self) -> None:
        self._attempt.log(SESSION_BEGAN, {"session": None})

    async def _in_time(self, prompt: str, reader: Reader, earlier: Session | None) -> Turn:
        attempt = self._attempt
        try:
            async with asyncio.timeout(attempt.deadline and attempt.deadline - time.time()) as self._time_limit:
                while True:
                    try:
                        return await self._call_once(prompt, reader, earlier)
                    except ProviderError as error:
                        await self._get_past(error)
        except TimeoutError:
            raise NodeError("timeout", f"Timed out after {(attempt.node.timeout_ms or 0) / 1000:g} s.") from None
        except OutputContractError as error:
            self._rejection = str(error)
            raise NodeError("output_contract", f"The agent gave no usable answer: {error}") from error

    async def _call_once(self, prompt: str, reader: Reader, earlier: Session | None) -> Turn:
        attempt, backend = self._attempt, self.backend
        own = attempt.entry.progress.session
        if own is None or own is self._answered_in:
            return await self._begin(prompt, reader, earlier)
        if own["provider"] != backend.model.provider:
            return await self._take_over(own, prompt, reader, earlier)
        attempt.binding["sessionOrigin"] = "resumed"
        try:
            return await self._supervised(Opening(self._how_to_go_on(), own["session"], True), reader)
        except SessionLostError:
            attempt.notice("The conversation that was cut short is gone, so the agent starts over.")
            self._forget_session()
            return await self._begin(prompt + EARLIER_WORK, reader, earlier)
        except ProviderError as error:
            # Something in the conversation itself may be what is refused, and then no later attempt would get further.
            if error.failure_class == "unknown" and self._call and not self._call.tools_used:
                self._forget_session()
            raise

    async def _begin(self, prompt: str, reader: Reader, earlier: Session | None) -> Turn:
        attempt = self._attempt
        session = earlier.id if earlier and earlier.provider == self.backend.model.provider else None
        if isinstance(attempt.action, Agent) and not (prompt or session):
            prompt = reader.text(attempt.action.prompt) + EARLIER_WORK  # A further turn has fallen to another provider.
        if session and "forked_from" in attempt.journal.document["metadata"]:
            prompt += MOVED.format(attempt.run.cwd, attempt.run.folders.artifacts)
        if not session or (prompt and isinstance(attempt.action, Agent)):
            prompt = "\n\n".join((prompt, *_told_earlier(attempt)))
        return await self._supervised(Opening(prompt, session), reader)

    async def _take_over(self, own: Mapping[str, Any], prompt: str, reader: Reader, earlier: Session | None) -> Turn:
        """From another provider, whose session stays the one to go on from if this one gets nowhere."""
        try:
            return await self._begin(prompt and prompt + EARLIER_WORK, reader, earlier)
        except ProviderError:
            if self._call and not (self._call.tools_used or self._call.messages_given):
                self._attempt.log(SESSION_BEGAN, {"provider": own["provider"], "session": own["session"]})
            raise

    def _how_to_go_on(self) -> str:
        if self._rejection:
            return NOT_ACCEPTED.format(self._attempt.run.masker.mask(self._rejection))
        attempt, unfinished = self._attempt, {}
        attempt.journal.commit()
        newest = attempt.run.store.log.newest(attempt.run.id, ("provider_event",), attempt.path, EVENTS_SEARCHED)
        for event in (each["data"]["event"] for each in reversed(newest) if _same_attempt(each, newest[0])):
            if event["type"] == "tool_call":
                unfinished[event["toolCallId"]] = f"{event['name']} {event.get('title', '')}".strip()
            elif event["type"] == "tool_call_update" and event["status"] != "cancelled":
                unfinished.pop(event["toolCallId"], None)
        return GO_ON + "".join(map(CUT_SHORT.format, unfinished.values()))

    async def _supervised(self, opening: Opening, reader: Reader) -> Turn:
        attempt, backend = self._attempt, self.backend
        # A back end may repeat its last request as it was, without the prompt. If it can, it takes the messages itself.
        told = {} if opening.was_cut_short and backend.can.steers else dict(attempt.steering)
        opening = opening._replace(prompt="\n\n".join(filter(None, (opening.prompt, *told.values()))))
        idle, silence = asyncio.timeout(None), self._settings.idle_timeout_ms / 1000
        bill, turn = Bill(attempt, backend.model, backend.can), None
        supervision = Supervision(
            attempt, backend.model.provider, idle, silence, self._wait_to_repeat, list(told), bill
        )
        self._call, self._tools_at_refusal = supervision, 0
        try:
            async with self._turn_at_provider():
                await bill.open()
                turn = await backend.call(opening, reader, supervision, idle)
        finally:
            if supervision.meter.called:
                self.spends.append(backend.spend_of(supervision.meter))
                bill.close(has_answered=turn is not None)
                attempt.journal.make_durable()
        supervision.prompt_arrived()
        if not turn.output.text.strip():
            raise ProviderError("transient", "the agent gave no output")
        self._rejection, self._in_a_row, self._restarts = None, 0, 0
        return turn

    @asynccontextmanager
    async def _turn_at_provider(self) -> AsyncIterator[None]:
        """Under the config's `concurrency.providers`, if that names it."""
        attempt, run, provider = self._attempt, self._attempt.run, self.backend.model.provider
        with ExitStack() as stack:
            if limit := run.plan.config.provider_limits.get(provider):
                slot = SharedSlot(run.store, Place(f"provider {provider}", attempt.id, run.id, run.row.epoch), limit)
                with run.budgets.in_line(was_at_work=True), self._off_the_clock():
                    await slot.acquire(partial(attempt.notice, f"Waiting for the provider {provider}."))
                    stack.callback(slot.release)
            yield

    @contextmanager
    def _off_the_clock(self) -> Iterator[None]:
        """The node's `timeout` stands still meanwhile."""
        attempt, limit = self._attempt, self._time_limit
        if attempt.deadline is None or limit.expired():
            yield
            return
        left, attempt.deadline = attempt.deadline - time.time(), None
        limit.reschedule(None)
        try:
            yield
        finally:
            attempt.deadline = time.time() + left
            limit.reschedule(asyncio.get_running_loop().time() + left)

    async def _wait_to_repeat(self, error: ProviderError, own_delay_ms: float | None) -> None:
        """Raises the error if the request is not to be repeated."""
        attempt = self._attempt
        if self._call and self._call.tools_used > self._tools_at_refusal:
            self._tools_at_refusal, self._in_a_row = self._call.tools_used, 0  # A request has got through since.
        asked = error.retry_after_ms if own_delay_ms is None else own_delay_ms
        wait = next_repeat(attempt.node.retry, error.failure_class, asked, self._in_a_row, bool(self._fallbacks))
        if wait is None:
            self._given_up = error
            raise error
        self._in_a_row += 1
        attempt.log(REQUEST_REPEATED, wait.to_event(attempt.node.id))
        if own_delay_ms is None:
            await attempt.run.hold.sleep(wait.delay_ms / 1000)
        if attempt.run.hold:
            raise InterruptedWorkError

    async def _get_past(self, error: ProviderError) -> None:
        """Returns when it is time for another call. Raises if the attempt has to fail or wait."""
        attempt = self._attempt
        await attempt.processes.end()
        if self.backend.can.continues and error is not self._given_up and self._restarts < MOST_RESTARTS:
            self._restarts += error.failure_class == "transient"
            with suppress(ProviderError):
                return await self._wait_to_repeat(error, None)
        provider = self.backend.model.provider
        failure = _provider_failure(provider, error)
        failure.is_final = self.backend.can.continues and error.failure_class in REPEATS
        if error.failure_class == "quota_exhausted" and error.reset_at:
            self._resets.append((epoch_seconds(error.reset_at), provider))
        if self._fallbacks and error.failure_class in ("quota_exhausted", "overloaded", "rate_limited"):
            if error.failure_class != "quota_exhausted":
                self._busy.append(self.backend)
            self.backend, self._in_a_row, self._restarts = self._fallbacks.pop(0), 0, 0
            self.backend.bind()
            attempt.log(FELL_BACK, {**self.who, "error": failure.message})
            return None
        if self._resets or error.failure_class == "quota_exhausted":
            config, now = attempt.run.plan.config, attempt.run.services.clock.time()
            reset_at, whose = min(self._resets) if self._resets else (None, provider)
            if resume_at := end_of_quota_wait(config.quota, attempt.node.dialect, reset_at, now, quota_waits(attempt)):
                raise InterruptedWorkError(f"the quota of {whose} is spent", resume_at)
        raise failure from error


def _told_earlier(attempt: Attempt[Action]) -> list[str]:
    """The messages that this invocation's agent has been given. A conversation that replaces its own needs them too."""
    if attempt.path not in attempt.run.history.steering:
        return []
    attempt.journal.commit()
    events = attempt.run.store.log.newest(
        attempt.run.id, (STEER_RECEIVED, STEER_DELIVERED), attempt.path, EVENTS_SEARCHED
    )
    since = attempt.record["invocation"]["startedAt"]
    given = {key for each in events if each["created_at"] >= since for key in each["data"].get("ids", ())}
    texts = {each["data"]["id"]: each["data"]["text"] for each in reversed(events) if each["data"].get("id") in given}
    return list(texts.values())


def _same_attempt(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    return bool(one["data"]["attemptId"] == other["data"]["attemptId"])


def _provider_failure(provider: str, error: ProviderError) -> NodeError:
    details = {"retryAfterMs": error.retry_after_ms, "resetAt": error.reset_at}
    failure: dict[str, Any] = {"class": error.failure_class, "evidence": error.evidence}
    failure |= {key: value for key, value in details.items() if value is not None}
    message = f"The provider {provider} failed ({error.failure_class}): {error.evidence}"
    return NodeError(FAILURE_KINDS.get(error.failure_class, "fatal"), message, failure)
