"""Blocking work that must not keep a run from ending."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any


class Background:
    """A pool of daemon threads. The standard pool would hold up Ctrl-C until its work is done."""

    def __init__(self, threads: int) -> None:
        self._limit = threads
        self._threads = 0
        self._jobs: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._closed = False

    def submit[**P, T](self, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        self._jobs.put((future, lambda: work(*args, **kwargs)))
        if self._threads < self._limit:
            self._threads += 1
            threading.Thread(target=self._work, daemon=True).start()
        return future

    def close(self) -> None:
        """Drop what has not begun, and wait for nothing."""
        self._closed = True
        for _ in range(self._threads):
            self._jobs.put(None)

    def _work(self) -> None:
        while (job := self._jobs.get()) and not self._closed:
            future, work = job
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)
