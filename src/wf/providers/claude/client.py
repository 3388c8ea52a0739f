"""Runs one Claude Code process for one call.

A hook holds the agent after each batch of tools. That is where the session is known to be saved, where the supervisor
may stop it, and where a person's messages go in. Sent at any other time, a message could start a turn of its own.
"""

import asyncio
import logging
import uuid
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any, cast

import claude_agent_sdk as sdk

from wf.host.processes.origin import brand_children
from wf.providers.agent_process import scratch_folder
from wf.providers.baselines import Totals
from wf.providers.claude.leash import leash
from wf.providers.claude.options import build_options
from wf.providers.claude.session_file import SessionFile
from wf.providers.claude.spend import session_totals
from wf.providers.claude.transcript import Refusal, Transcript
from wf.providers.protocol import AgentReply, AgentRequest, Emit, Meter, ProviderError, SessionLostError
from wf.providers.statuses import GO_ON
from wf.records.wording import excerpt

# The SDK logs the failures that it also raises.
logging.getLogger("claude_agent_sdk").addHandler(logging.NullHandler())

_INTERRUPT_SECONDS = 1
_CATCH_UP_SECONDS = 2
_TOTALS_SECONDS = 5
_STOP = {"continue_": False, "stopReason": "The workflow paused here. Its next message lifts the pause."}
"""The model reads the reason when the session goes on."""
_tasks: set[asyncio.Task[None]] = set()
"""Holds the tasks that may outlive their call."""


async def call(request: AgentRequest, meter: Meter, emit: Emit) -> AgentReply:
    transcript = Transcript(request, meter, emit)
    with scratch_folder(request) as scratch, leash(scratch):
        conversation = _Conversation(request, build_options(request, scratch), transcript)
        # The SDK waits five seconds for a busy process when it disconnects. In a task, that cannot hold up a cancel.
        task = _keep(asyncio.create_task(conversation.run()))
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            # An interrupted turn still ends in a result, which alone says what it cost.
            conversation.interrupt()
            await asyncio.wait([task], timeout=_INTERRUPT_SECONDS)
            raise
        finally:
            task.cancel()
    task.result()
    return transcript.reply()


class _Conversation:
    def __init__(self, request: AgentRequest, options: sdk.ClaudeAgentOptions, transcript: Transcript) -> None:
        self._request, self._supervisor, self._transcript = request, request.supervisor, transcript
        self._stderr: deque[str] = deque(maxlen=10)
        options.stderr = lambda line: self._stderr.append(excerpt(line, 500))
        # The SDK's types do not list this event yet.
        hooks = cast(dict[str, list[sdk.HookMatcher]], options.hooks)
        hooks.setdefault("PostToolBatch", []).append(sdk.HookMatcher(hooks=[self._after_tools]))
        self._client = sdk.ClaudeSDKClient(options)
        self._file = SessionFile()
        self._unseen: list[str] = []
        """The ids of a person's messages that are sent, and not yet in the conversation."""
        self._prompted = self._interrupted = False
        self._gives_totals = True

    async def run(self) -> None:
        self._supervisor.check()
        try:
            async with self._client:
                brand_children(self._request.env)
                if self._request.session is not None:
                    self._transcript.spend.baseline = await self._totals()
                if not self._interrupted:
                    await self._converse()
        except Exception as error:
            # The SDK raises a bare Exception when Claude Code refuses a control request or is slow to answer one.
            if type(error) is not Exception and not isinstance(error, sdk.ClaudeSDKError | ValueError):
                raise
            if self._transcript.failure is None:
                raise self._failure(error) from error

    def interrupt(self) -> None:
        if self._prompted and not self._interrupted:
            self._transcript.spend.request_ended(refused=False)
            _keep(asyncio.create_task(self._send_interrupt()))
        self._interrupted = True

    async def _converse(self) -> None:
        self._prompted = True
        prompt = self._request.prompt
        while True:
            self._transcript.spend.requesting()
            await self._client.query(prompt)
            refusal = await self._listen()
            if refusal is None or not await self._may_repeat(refusal):
                return
            self._transcript.start_over()
            prompt = GO_ON

    async def _listen(self) -> Refusal | None:
        """Reads to the end of the turn. Returns the failed request that ended it, if one did."""
        async for message in self._client.receive_response():
            refusal = self._transcript.read(message)
            stopping = self._interrupted or self._transcript.failure
            if isinstance(message, sdk.ResultMessage) and (stopping or refusal):
                return None if stopping else refusal
            if isinstance(message, sdk.UserMessage) and message.uuid in self._unseen:
                self._unseen.remove(message.uuid)
                self._transcript.start_over()
                self._supervisor.delivered(1)
            if refusal and not stopping and await self._may_repeat(refusal):
                self._transcript.spend.requesting(refusal.delay_ms or 0)
            if self._transcript.failure:
                self.interrupt()
        # A message that missed the turn after all has started another, whose answer is the one that counts.
        return await self._listen() if self._unseen and self._transcript.result else None

    async def _may_repeat(self, refusal: Refusal) -> bool:
        try:
            await self._supervisor.refused(refusal.error, refusal.delay_ms)
            self._supervisor.check()
        except Exception as error:
            self._transcript.fail(error)
        return not (self._transcript.failure or self._interrupted)

    async def _after_tools(self, batch: Any, *_: object) -> Any:
        calls = batch["tool_calls"]
        # A sub-agent is itself a tool at work, and structured output is the final answer.
        if batch.get("agent_id") or any(call["tool_name"] == "StructuredOutput" for call in calls):
            return {}
        try:
            await self._catch_up(batch["transcript_path"], {call["tool_use_id"] for call in calls})
            self._supervisor.check()
            for text in self._supervisor.messages()[len(self._unseen) :]:
                self._unseen.append(message_id := str(uuid.uuid4()))
                await self._client.query(_user_message(message_id, text))
        except Exception as error:
            self._transcript.fail(error)
            # The hook's answer ends the turn. An interrupt as well would tell the model that a person objected.
            self._interrupted = True
        return _STOP if self._transcript.failure else {}

    async def _catch_up(self, session_path: str, calls: set[str]) -> None:
        """A hook overtakes both the messages before it and the writing of the session."""
        transcript = self._transcript
        with suppress(TimeoutError):
            async with asyncio.timeout(_CATCH_UP_SECONDS):
                await self._file.wait_for_results(session_path, calls)
                while transcript.spend.streaming or not calls <= transcript.finished_tools:
                    await asyncio.sleep(0.01)
        if (totals := await self._totals()) is not None:
            transcript.spend.reconcile(totals, still_delegated=bool(transcript.subagents))

    async def _totals(self) -> Totals | None:
        """What Claude Code has counted for the session. After a kill that is not what its last result said."""
        if self._gives_totals:
            # The SDK has no method for this request. Without an answer the meter knows less, and says so.
            ask = cast(Any, self._client)._query._send_control_request
            with suppress(Exception):
                usage = await ask({"subtype": "get_usage", "skip_behaviors": True, "detached": True}, _TOTALS_SECONDS)
                return session_totals(usage["session"]["model_usage"], usage["session"]["total_cost_usd"])
        self._gives_totals = False
        return None

    async def _send_interrupt(self) -> None:
        with suppress(sdk.ClaudeSDKError):
            await self._client.interrupt()

    def _failure(self, error: Exception) -> Exception:
        if isinstance(error, sdk.ResultError):
            if error.data.get("startup_failure_reason") == "resume_target_not_found":
                return SessionLostError("Claude Code no longer has the session")
            return ProviderError("unknown" if self._prompted else "misconfigured", str(error))
        code = error.exit_code if isinstance(error, sdk.ProcessError) else None
        killed = code is not None and not 0 <= code < 128
        stalled = isinstance(error.__cause__, TimeoutError)
        evidence = str(error) if code is None else f"Claude Code exited with status {code} before it finished"
        evidence = "\n".join([evidence, *self._stderr])
        return ProviderError("transient" if killed or stalled or self._prompted else "misconfigured", evidence)


async def _user_message(message_id: str, text: str) -> AsyncIterator[dict[str, Any]]:
    yield {"type": "user", "uuid": message_id, "message": {"role": "user", "content": text}, "parent_tool_use_id": None}


def _keep(task: asyncio.Task[None]) -> asyncio.Task[None]:
    def forget(_: object) -> None:
        _tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Nobody asks after a cancel, and asyncio would print it.

    _tasks.add(task)
    task.add_done_callback(forget)
    return task
