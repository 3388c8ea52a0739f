"""The supervisor's part in an ACP turn: it learns of the session, and may stop the agent between requests.

The protocol has no moment at which an agent waits for its client, so the next request may be on its way by then.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from wf.providers.acp.agent import Agent
from wf.providers.acp.turn import RECORD_ERRORS, Turn

_CANCEL_SECONDS = 10


class Supervision:
    def __init__(self, agent: Agent, turn: Turn, resumable: bool) -> None:
        self._agent, self._turn, self._request = agent, turn, agent.request
        self._session_is_news = resumable
        self._stopped = asyncio.Event()
        self._task = self._request.prompt
        self.prompt = self._request.prompt
        if self._request.was_cut_short and not agent.saves_as_it_goes:
            with suppress(OSError):
                self._task = self._task_file(self._request.session).read_text("utf-8")
                self.prompt += f"\n\nIn case the conversation no longer shows it, the task was:\n\n{self._task}"

    async def follow(self, exchange: Awaitable[None], cancel: Callable[[], Awaitable[None]]) -> None:
        """Waits for the turn to end. If the supervisor stops it, the agent gets a moment to save its session."""
        self._turn.on_tool_call, self._turn.between_requests = self._report_session, self._check
        ending, stopping = asyncio.ensure_future(exchange), asyncio.create_task(self._stopped.wait())
        try:
            await asyncio.wait([ending, stopping], return_when=asyncio.FIRST_COMPLETED)
            if not self._stopped.is_set():
                return ending.result()
            with suppress(ConnectionError):
                await cancel()
            await asyncio.wait([ending], timeout=_CANCEL_SECONDS)
        finally:
            ending.cancel()
            stopping.cancel()
            await asyncio.gather(ending, stopping, return_exceptions=True)

    def _report_session(self) -> None:
        """A tool call proves that the agent has the prompt. Before the first, only one request can be lost."""
        if not self._session_is_news:
            return
        self._session_is_news = False
        try:
            self._agent.keep(self._turn.session)
            if not self._agent.saves_as_it_goes:
                self._task_file(self._turn.session).write_text(self._task, "utf-8", "replace")
        except RECORD_ERRORS:
            return
        with self._stopping_if_it_raises():
            self._request.supervisor.session_began(self._turn.session)

    def _check(self) -> None:
        if self._stopped.is_set() or self._turn.answered:
            return
        with suppress(*RECORD_ERRORS):  # The review at the end reports it.
            self._agent.review(self._turn)
        with self._stopping_if_it_raises():
            self._request.supervisor.check()

    @contextmanager
    def _stopping_if_it_raises(self) -> Iterator[None]:
        # The ACP library would swallow what is raised while it hands over an update.
        try:
            yield
        except Exception as error:
            self._turn.stopped_by = error
            self._stopped.set()

    def _task_file(self, session: str | None) -> Path:
        # The agent chooses the id, so it is not trusted as a file name.
        digest = hashlib.sha256(f"{self._request.provider}\0{session}".encode()).hexdigest()[:32]
        return Path(self._request.session_dir, f"task-{digest}.txt")
