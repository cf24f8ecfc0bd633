"""Threads that work for the event loop, behind a queue that cannot grow."""

import asyncio
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

from starlette.exceptions import HTTPException

Result = TypeVar("Result")

MOST_WAIT_SECONDS = 30.0


def _settle(future: asyncio.Future[Any], settle: Callable[[Any], None], outcome: Any) -> None:
    if not future.done():
        settle(outcome)


def _perform(future: asyncio.Future[Any], work: Callable[[], Any], asked: float) -> None:
    settle: Callable[[Any], None]
    try:
        if time.monotonic() - asked > MOST_WAIT_SECONDS:
            raise HTTPException(503, f"the request waited over {MOST_WAIT_SECONDS:g} s for its turn; try again later")
        settle, outcome = future.set_result, work()
    except Exception as error:
        settle, outcome = future.set_exception, error
    with suppress(RuntimeError):  # The server has stopped.
        future.get_loop().call_soon_threadsafe(_settle, future, settle, outcome)
    del future, settle, outcome  # An error's traceback holds this frame, and the cycle would keep the upload alive.


class Lane:
    """Some threads, and the requests that wait for them. A request holds its place by `with lane`, on the event loop.

    An executor would do, but its two futures and their locks cost a tenth of a search.
    """

    def __init__(self, name: str, threads: int, places: int) -> None:
        self.name, self.places, self.taken = name, places, 0
        self._queue: SimpleQueue[tuple[asyncio.Future[Any], Callable[[], Any], float]] = SimpleQueue()
        for _ in range(threads):
            threading.Thread(target=self._work, name=f"regionmatch-{name}", daemon=True).start()

    def _work(self) -> None:
        while True:
            _perform(*self._queue.get())

    def __enter__(self) -> None:
        if self.taken >= self.places:
            raise HTTPException(429, f"{self.places} {self.name} are under way already; try again in a moment")
        self.taken += 1

    def __exit__(self, *error: object) -> None:
        self.taken -= 1

    def run(self, work: Callable[[], Result]) -> asyncio.Future[Result]:
        future = asyncio.get_running_loop().create_future()
        self._queue.put((future, work, time.monotonic()))
        return future
