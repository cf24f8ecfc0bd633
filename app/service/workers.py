"""The threads that answer requests, and the memory that they may use for images.

A request first runs with a small allowance of memory, which is enough for most. If an image's header shows that it
needs more, the request gives its thread up, waits for that memory, and runs again from the start. So large images never
hold the threads of ordinary searches. An answer must therefore decode before it does anything that cannot be repeated.
"""

import time
from collections.abc import Callable
from functools import partial

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from regionmatch.index.images import AllowanceExceeded, memory_allowance
from regionmatch.index.runtime import cores
from regionmatch.service.budgets import Budget, Ticket
from regionmatch.service.replies import refusal_for
from regionmatch.service.threads import Threads

Work = Callable[[], Response]

DECODE_MEMORY = 1_400_000_000
_PREVIEW_THREADS = 4
_MOST_SHARES = 16  # A smaller allowance would not cover a small photo, so that every search would run twice.
_LONG_WAIT_SECONDS = 0.5


def _attempt(work: Work, allowance: int) -> Response | int:
    """The answer, or the bytes that the work needs. No error leaves here, since its traceback would hold the pixels."""
    try:
        with memory_allowance(allowance):
            return work()
    except AllowanceExceeded as exceeded:
        return exceeded.needed
    except Exception as error:
        return refusal_for(error)


class Workers:
    """`memory` is the bytes that all decoding may hold.

    A sixteenth of it is the threads' allowances, an eighth is for medium images, and the rest is for large ones.
    Each thread beyond the first `_MOST_SHARES` has its allowance on top of `memory`.
    """

    def __init__(self, memory: int) -> None:
        searching = cores()
        self._allowance = memory // 16 // min(searching + _PREVIEW_THREADS, _MOST_SHARES)
        self._medium = Budget("decodes", memory // 8, 64)
        self._large = Budget("large decodes", memory * 13 // 16, 64)
        self._searches = Budget("searches", 2 * searching, max(128, 16 * searching))
        self._previews = Budget("previews", _PREVIEW_THREADS, 128)  # They wait for sources, so they are kept apart.
        counts = {
            self._searches: searching,
            self._previews: _PREVIEW_THREADS,
            self._medium: searching + 2,
            self._large: 4,
        }
        self._threads = {budget: Threads(count) for budget, count in counts.items()}

    async def run(self, request: Request, ticket: Ticket, work: Work, search: bool) -> Response:
        """Do a search's or a preview's work, once it has a thread and the memory."""

        async def attempt(budget: Budget, amount: int, allowance: int) -> Response | int:
            asked = time.monotonic()
            await budget.take(ticket, amount)
            try:
                ticket.running = True
                if time.monotonic() - asked > _LONG_WAIT_SECONDS and await request.is_disconnected():
                    raise HTTPException(400, "the client left while it waited")
                return await self._threads[budget].run(partial(_attempt, work, allowance))
            finally:
                ticket.running = False
                self._searches.total = self._threads[self._searches].room
                budget.give(amount)

        outcome, again = await attempt(self._searches if search else self._previews, 1, self._allowance), False
        while isinstance(outcome, int):
            if outcome > self._large.total:
                needed, most = outcome // 10**6, self._large.total // 10**6
                raise HTTPException(
                    413,
                    f"this needs {needed:,} MB of memory, past the limit of {most:,} MB; send something smaller",
                )
            budget = self._medium if outcome <= self._medium.total else self._large
            amount = (
                budget.total if again else outcome
            )  # A later step needed more still, so repeat the others only once.
            outcome, again = await attempt(budget, amount, amount), True
        return outcome
