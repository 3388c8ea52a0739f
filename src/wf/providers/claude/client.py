"""Runs one Claude Code process for one call."""

import asyncio
import logging
import os
from collections import deque
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import claude_agent_sdk as sdk

from wf.providers.claude.options import build_options
from wf.providers.claude.transcript import Transcript
from wf.providers.protocol import AgentReply, AgentRequest, Emit, Meter, ProviderError, SessionLostError
from wf.records.wording import excerpt

# The SDK logs the failures that it also raises.
logging.getLogger("claude_agent_sdk").addHandler(logging.NullHandler())

_HEARTBEAT_SECONDS = 0.5
_INTERRUPT_SECONDS = 1
_tasks: set[asyncio.Task[None]] = set()
"""Holds the tasks that may outlive their call."""


async def call(request: AgentRequest, meter: Meter, emit: Emit) -> AgentReply:
    transcript = Transcript(request, meter, emit)
    os.makedirs(request.session_dir, exist_ok=True)
    with TemporaryDirectory(dir=request.session_dir) as scratch:
        conversation = _Conversation(build_options(request, Path(scratch)), transcript)
        # The SDK waits five seconds for a busy process when it disconnects. In a task, that cannot hold up a cancel.
        task = _keep(asyncio.create_task(conversation.run(request.prompt)))
        try:
            while not task.done():
                await asyncio.wait([task], timeout=_HEARTBEAT_SECONDS)
                if any(transcript.subagents.values()):
                    emit(None)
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
    def __init__(self, options: sdk.ClaudeAgentOptions, transcript: Transcript) -> None:
        self._stderr: deque[str] = deque(maxlen=10)
        options.stderr = lambda line: self._stderr.append(excerpt(line, 500))
        self._client = sdk.ClaudeSDKClient(options)
        self._transcript = transcript
        self._prompted = self._interrupted = False

    async def run(self, prompt: str) -> None:
        try:
            async with self._client:
                if not self._interrupted:
                    await self._converse(prompt)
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

    async def _converse(self, prompt: str) -> None:
        self._prompted = True
        self._transcript.spend.requesting()
        await self._client.query(prompt)
        async for message in self._client.receive_response():
            self._transcript.read(message)
            ended = isinstance(message, sdk.ResultMessage)
            if ended and (self._interrupted or self._transcript.failure):
                return
            if self._transcript.failure:
                self.interrupt()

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


def _keep(task: asyncio.Task[None]) -> asyncio.Task[None]:
    def forget(_: object) -> None:
        _tasks.discard(task)
        if not task.cancelled():
            task.exception()  # Nobody asks after a cancel, and asyncio would print it.

    _tasks.add(task)
    task.add_done_callback(forget)
    return task
