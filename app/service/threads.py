"""Threads that work for the event loop."""

import asyncio
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Result = TypeVar("Result")

BATCH_SECONDS = 0.04
_LARGEST_BATCH = 12  # for each thread


class Threads:
    """Some threads, which hand their results back in batches while they have more to do.

    Each time the event loop wakes, it takes a core and the GIL from a thread, and finds none of its code in the
    processor's cache. A result waits for at most `BATCH_SECONDS`, and not at all unless other works are waiting.
    """

    def __init__(self, count: int) -> None:
        self._count, self._pool = count, ThreadPoolExecutor(count, "regionmatch")
        self._given = 0  # The works whose results have not been handed back.
        self._waiting: deque[tuple[asyncio.Future[Any], Callable[[], Any]]] = deque()
        self._lock, self._working = threading.Lock(), 0  # The threads that are taking works from `_waiting`.
        self._done: deque[tuple[asyncio.Future[Any], Any]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._seconds = BATCH_SECONDS  # About the longest of the recent works.

    @property
    def room(self) -> int:
        """How many works to give them at a time. Each runs one, and has a batch ready, or one if works are slow."""
        return self._count * (1 + max(1, int(BATCH_SECONDS / max(self._seconds, BATCH_SECONDS / _LARGEST_BATCH))))

    def run(self, work: Callable[[], Result]) -> asyncio.Future[Result]:
        """The result of `work`, which must raise nothing. Only the event loop calls this."""
        future = asyncio.get_running_loop().create_future()
        self._given += 1
        self._watch()
        with self._lock:
            self._waiting.append((future, work))
            if self._working < self._count:
                self._pool.submit(self._drain)
                self._working += 1
        return future

    def _watch(self) -> None:
        if not self._timer and self._given > 2 * self._count:
            self._timer = asyncio.get_running_loop().call_later(BATCH_SECONDS, self._hand_back)

    def _hand_back(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None  # A thread that saw the timer has its result in `_done` by now.
        while self._done:
            future, result = self._done.popleft()
            self._given -= 1
            if not future.cancelled():
                future.set_result(result)
        self._watch()

    def _drain(self) -> None:
        """Do works until none waits. The pool's own future for each work would cost more than the rest of this."""
        while True:
            with self._lock:
                if not self._waiting:
                    self._working -= 1
                    return
                taken = [self._waiting.popleft()]
            self._do(*taken.pop())  # A name for the work would keep its image until the next one.

    def _do(self, future: asyncio.Future[Any], work: Callable[[], Any]) -> None:
        started, used = time.perf_counter(), time.thread_time()
        self._done.append((future, None if future.cancelled() else work()))
        if (seconds := time.perf_counter() - started) < BATCH_SECONDS / 2:
            seconds = time.thread_time() - used  # So short a wait is for the GIL, as the loop answers a batch.
        self._seconds = max(seconds, self._seconds / 2)
        if not self._timer or self._given - len(self._done) <= 2 * self._count:
            future.get_loop().call_soon_threadsafe(self._hand_back)
