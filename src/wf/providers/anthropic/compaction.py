"""Replaces a long history with the model's summary of it.

This takes one ordinary request rather than the API's compaction beta, so it works with every model and server.
"""

from wf.providers import events
from wf.providers.anthropic.model import Model
from wf.providers.anthropic.parameters import count_setting
from wf.providers.anthropic.sessions import Session, rough_tokens, text_block
from wf.providers.protocol import AgentRequest, Emit

_COMPACT_AT_TOKENS = 150_000
_INSTRUCTION = (
    "Pause the task. This conversation is about to be replaced by your summary of it. In plain text, whatever format "
    "was asked for before, write all that is needed to carry on: the requests and their constraints, what has been "
    "done, files changed, findings, failed approaches and what remains. Keep names, paths and values exact."
)


class Compactor:
    def __init__(self, session: Session, model: Model, request: AgentRequest, emit: Emit) -> None:
        self._session = session
        self._model = model
        self._emit = emit
        self._limit = count_setting(request, "compact_at_tokens", _COMPACT_AT_TOKENS)
        self._gave_up = False

    async def before_prompt(self, prompt: str) -> None:
        if self._is_due(self._session.context_tokens + rough_tokens([text_block(prompt)]), kept=0):
            await self._compact("")

    async def in_mid_turn(self) -> None:
        task = self._session.task
        if self._is_due(self._session.context_tokens, kept=rough_tokens([text_block(task)])):
            await self._compact(f"\n\nCarry on from there with the current task:\n\n{task}")

    def _is_due(self, context_tokens: int, kept: int) -> bool:
        if self._gave_up or context_tokens < self._limit:
            return False
        # When the bulk is the prompt or the tool definitions, a summary would cost a request a turn and save nothing.
        history = sum(rough_tokens(message["content"]) for message in self._session.messages)
        return history - kept > self._limit // 8

    async def _compact(self, ending: str) -> None:
        before = self._session.context_tokens
        self._emit(events.compaction("started", before))
        summary = await self._model.summarise(_INSTRUCTION)
        if summary.stop_reason != "end_turn" or not summary.text.strip():
            self._gave_up = True
            self._emit(events.warning("compaction_failed", "the model wrote no whole summary; the history is kept"))
            return
        opening = text_block(f"A summary of the conversation so far:\n\n{summary.text}{ending}")
        self._session.replace([{"role": "user", "content": [opening]}])
        self._emit(events.compaction("completed", before))
