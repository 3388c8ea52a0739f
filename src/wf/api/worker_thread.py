"""Drives a run on a thread of its own, since the caller's may already have an event loop, as a notebook's does."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from typing import TypeVar

from wf.runs.drive import STOPPING_SIGNALS

T = TypeVar("T")


def on_worker_thread(work: Callable[[Future[signal.Signals]], T]) -> T:
    """Block until `work` returns. The future that it is given says when to stop early, and for which signal."""
    stop: Future[signal.Signals] = Future()
    with _signals_deferred(stop), ThreadPoolExecutor(1, "wf-run") as pool:
        try:
            done = pool.submit(work, stop)
            wait([done])
        except BaseException:
            # The caller is leaving by an exception of its own, and the run must not go on behind its back.
            _request(stop, signal.SIGTERM)
            raise
    return done.result()


@contextmanager
def _signals_deferred(stop: Future[signal.Signals]) -> Iterator[None]:
    """A signal stops the run first, and then does what it would have done: raise KeyboardInterrupt, say."""
    caught: list[signal.Signals] = []

    def catch(number: int, frame: object) -> None:
        caught.append(signal.Signals(number))
        _request(stop, caught[0])

    handlers = {number: signal.signal(number, catch) for number in STOPPING_SIGNALS if _is_ours_to_catch(number)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])


def _is_ours_to_catch(number: signal.Signals) -> bool:
    """Ctrl-C always means stop. A program that handles another signal may mean something else by it."""
    if threading.current_thread() is not threading.main_thread():
        return False
    handler = signal.getsignal(number)
    return handler == signal.SIG_DFL or (number == signal.SIGINT and callable(handler))


def _request(stop: Future[signal.Signals], number: signal.Signals) -> None:
    with suppress(InvalidStateError):
        stop.set_result(number)
