"""Threads that work for the event loop, behind a queue of limited length."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from starlette.exceptions import HTTPException
from starlette.responses import Response

MOST_WAIT_SECONDS = 30.0


class WorkQueue:
    """Some threads, and the requests that wait for them. On the event loop, `with queue` holds a request's place."""

    def __init__(self, name: str, threads: int, places: int) -> None:
        self.name, self.places, self.taken = name, places, 0
        self._threads = ThreadPoolExecutor(threads, f"regionmatch-{name}")

    def __enter__(self) -> None:
        if self.taken >= self.places:
            raise HTTPException(429, f"{self.places} {self.name} are under way already; try again in a moment")
        self.taken += 1

    def __exit__(self, *error: object) -> None:
        self.taken -= 1

    async def run(self, work: Callable[[], Response]) -> Response:
        asked = time.monotonic()

        def in_time() -> Response:
            if time.monotonic() - asked > MOST_WAIT_SECONDS:
                raise HTTPException(503, f"the request waited over {MOST_WAIT_SECONDS:g} s; try again later")
            return work()

        return await asyncio.get_running_loop().run_in_executor(self._threads, in_time)
