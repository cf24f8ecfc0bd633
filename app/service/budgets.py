"""Sharing threads and memory among requests, so that no client can take them all. Only the event loop uses this."""

import asyncio
from collections import deque
from collections.abc import Hashable
from typing import NamedTuple

from starlette.exceptions import HTTPException

MOST_WAIT_SECONDS = 30.0


class Ticket:
    """A request under way. Inside `with ticket`, it can be refused while it waits, which raises `HTTPException` there.

    `running` is true while a thread works for it. It must not be refused then, since the thread would go on.
    """

    def __init__(self, client: Hashable) -> None:
        self.client, self.running = client, False
        self.refusal: tuple[int, str] | None = None
        self._task = asyncio.current_task()

    def __enter__(self) -> "Ticket":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is asyncio.CancelledError and self.refusal and self._task and not self._task.uncancel():
            raise HTTPException(*self.refusal) from None

    def refuse(self, status: int, message: str) -> None:
        if self._task and not self.refusal:
            self.refusal = status, message
            self._task.cancel()


class _Waiter(NamedTuple):
    ticket: Ticket
    amount: int
    granted: asyncio.Future[None]


class Budget:
    """A `total` of something, which requests take and give back. At most `places` of them hold it or wait for it.

    Each client has a line for each size of request, and the lines take turns. So a client's many requests do not delay
    another client's, and large requests do not delay small ones even where all come through one proxy.
    """

    def __init__(self, name: str, total: int, places: int) -> None:
        self.name, self.total, self.places = name, total, places
        self._held, self._taken = 0, 0
        self._lines: dict[Hashable, deque[_Waiter]] = {}  # The first is served next. None is empty.

    async def take(self, ticket: Ticket, amount: int = 1) -> None:
        """Wait for an amount, which the caller must `give` back. Raises 429 without a place, and 503 after too long."""
        line = ticket.client, amount.bit_length()
        if self._taken >= self.places:
            self._make_place(line)
        self._taken += 1
        if not self._lines and self._held + amount <= self.total:
            self._held += amount
            return
        loop = asyncio.get_running_loop()
        waiter = _Waiter(ticket, amount, loop.create_future())
        self._lines.setdefault(line, deque()).append(waiter)
        timer = loop.call_later(MOST_WAIT_SECONDS, ticket.refuse, 503, "the request waited too long; try again later")
        try:
            await waiter.granted
        except asyncio.CancelledError:
            if waiter.granted.cancelled():
                self._leave(line, waiter)
            self.give(0 if waiter.granted.cancelled() else amount)
            raise
        finally:
            timer.cancel()

    def give(self, amount: int = 1) -> None:
        self._held -= amount
        self._taken -= 1
        while self._lines:
            line = next(iter(self._lines))
            first = self._lines[line][0]
            if not first.granted.cancelled():
                if self._held + first.amount > self.total:  # Nobody passes it, or a large request would wait for ever.
                    return
                self._held += first.amount
                first.granted.set_result(None)
            self._leave(line, first)
            if line in self._lines:
                self._lines[line] = self._lines.pop(line)

    def _leave(self, line: Hashable, waiter: _Waiter) -> None:
        if waiter in (waiters := self._lines.get(line, deque())):
            waiters.remove(waiter)
            if not waiters:
                del self._lines[line]

    def _make_place(self, line: Hashable) -> None:
        """Refuse the last request of the longest line, or the newcomer if its own line would be as long."""
        message = f"{self.places} {self.name} are under way already; try again in a moment"
        longest = max(self._lines, key=lambda other: len(self._lines[other]), default=line)
        if len(self._lines.get(longest, ())) <= len(self._lines.get(line, ())) + 1:
            raise HTTPException(429, message)
        self._leave(longest, last := self._lines[longest][-1])
        last.ticket.refuse(429, message)
