"""Reading a request's body, within a budget for the memory that all bodies hold."""

import io
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

from starlette.exceptions import HTTPException
from starlette.requests import Request

from regionmatch.service.budgets import Ticket

HELD_UPLOADS = 4
"""All requests together hold at most this many times the limit of one."""

_FULL = "too many large uploads are under way; try again in a moment"
_TRICKLE_RATE, _TRICKLE_SECONDS = 2**16, 1.0  # An upload trickles once it is this far behind so many bytes a second.


async def chunks(request: Request, limit: int) -> AsyncIterator[bytes]:
    """A body of at most `limit` bytes, as it comes. Its connection sees to it that it does not stall."""
    stated, size, more = int(request.headers.get("content-length", 0)), 0, True
    while more and stated <= limit:
        message = await request.receive()
        if message["type"] != "http.request":
            raise HTTPException(400, "the client left during its upload")
        size, more = size + len(message["body"]), message["more_body"]
        if (stated := max(stated, size)) <= limit:
            yield message["body"]
    if stated > limit:
        raise HTTPException(413, f"the upload is past the limit of {limit / 1e6:g} MB; send a smaller one")


@dataclass
class _Body:
    """`stated` is its Content-Length. `kept_up_to` is when it last kept `_TRICKLE_RATE`, or None once it is whole."""

    stated: int
    kept_up_to: float | None
    held: int = 0


class Receiver:
    """Reads bodies of up to `limit` bytes. Only the event loop uses it.

    Only the bytes that have come are counted. When they pass the budget, one request gets 429: an upload that trickles
    if there is one, and otherwise the largest that no thread is working on.
    """

    def __init__(self, limit: int) -> None:
        self.limit, self._held = limit, 0
        self._bodies: dict[Ticket, _Body] = {}

    async def read(self, request: Request, ticket: Ticket) -> bytes:
        """A request's body. It counts against the budget until `release`, which must be called after an error too."""
        body = self._bodies[ticket] = _Body(int(request.headers.get("content-length", 0)), paced := time.monotonic())
        with io.BytesIO() as buffer:
            async for chunk in chunks(request, self.limit):
                body.kept_up_to = paced = min(time.monotonic(), paced + len(chunk) / _TRICKLE_RATE)
                body.held += buffer.write(chunk)
                self._held += len(chunk)
                while self._held > self._ceiling(body):
                    self._make_room(ticket)
            body.kept_up_to = None
            return buffer.getvalue()

    def _ceiling(self, body: _Body) -> int:
        """Large bodies leave some of the budget to small ones, since a body that is being decoded cannot give way."""
        large = max(body.stated, body.held) > self.limit // 8
        return HELD_UPLOADS * self.limit - large * self.limit // 2

    def _make_room(self, asker: Ticket) -> None:
        late = time.monotonic() - _TRICKLE_SECONDS

        def burden(ticket: Ticket) -> tuple[bool, int]:
            body = self._bodies[ticket]
            trickles = body.kept_up_to is not None and body.kept_up_to < late
            return trickles, body.held if trickles else max(body.stated, body.held)

        # Of equal ones the newest is refused, so that the others finish.
        waiting = (ticket for ticket, body in reversed(self._bodies.items()) if body.held and not ticket.running)
        if (refused := max(waiting, key=burden, default=asker)) is asker:
            raise HTTPException(429, _FULL)
        self.release(refused)
        refused.refuse(429, _FULL)

    def release(self, ticket: Ticket) -> None:
        if body := self._bodies.pop(ticket, None):
            self._held -= body.held
