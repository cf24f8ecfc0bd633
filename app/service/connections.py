"""The budget for connections: how many there may be, how slow, and how much memory they may hold.

A connection is judged by its own pace, never by its address, so the rules hold behind a proxy too. One whose request is
being worked on is never closed.
"""

import asyncio
import resource
import time
from collections.abc import Iterable
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from regionmatch.service.replies import refusal

SLOWEST_RATE = 4096  # bytes a second, sent or read
PATIENCE_SECONDS = 15.0  # how far a client may fall behind that rate
IDLE_SECONDS = 75  # between requests. Proxies keep theirs for less, so none sends into a closing connection.
MOST_CONNECTIONS = 2048
MOST_HELD_BYTES = 32 * 2**20  # of all the requests' heads and the answers not yet read

_MOST_HEAD_BYTES, _MOST_URL_BYTES, _MOST_HEADERS = 2**17, 2**16 - 1, 100
_UNCOUNTED_BYTES = 2**13  # of an answer not yet read
_CHUNK_FRAMING_BYTES = 16
_SPARE_DESCRIPTORS = 256  # for the store, the sources and S3
_USE_THE_BODY = "POST long options as JSON, or as a form's part named options"
_LONG_HEAD = f"the request's headers are past the limit of {_MOST_HEAD_BYTES:,} bytes"


class Connections:
    """All open connections. When a limit is passed, those that have kept the service waiting longest are closed."""

    def __init__(self) -> None:
        descriptors = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        usable = MOST_CONNECTIONS if descriptors < 0 else max(descriptors // 2, descriptors - _SPARE_DESCRIPTORS)
        self.most, self.held = min(usable, MOST_CONNECTIONS), 0
        self.open: set[Connection] = set()
        self._watching = False

    def add(self, connection: "Connection") -> None:
        self.open.add(connection)
        if len(self.open) > self.most:
            # Closing several at once spares a sort for each new connection.
            for slow in _slowest_first(self.open)[: max(1, self.most // 32)]:
                slow.drop()
        if not self._watching:
            self._watch()

    def hold(self, connection: "Connection", size: int) -> None:
        """Note how many bytes a connection holds now."""
        self.held, connection.held = self.held + size - connection.held, size
        if size and self.held > MOST_HELD_BYTES:
            for slow in _slowest_first(other for other in self.open if other.held and other is not connection):
                if self.held <= MOST_HELD_BYTES * 7 // 8:
                    break
                slow.drop()

    def _watch(self) -> None:
        self._watching = True
        asyncio.get_running_loop().call_later(PATIENCE_SECONDS / 15, self._watch)
        for connection in list(self.open):
            connection.check_pace()


def _slowest_first(connections: Iterable["Connection"]) -> list["Connection"]:
    return sorted((it for it in connections if it.waits_for_client), key=lambda it: it.kept_up_to)


class _Joiner:
    """Stands in for one answer's transport, and writes its head together with the start of its body.

    Each write is a system call and a packet, and wakes the client.
    """

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head, self._begun = transport, b"", False
        self.is_closing = transport.is_closing

    def write(self, data: bytes) -> None:
        if self._begun or data.startswith(STATUS_LINE[100]):
            head, self._head = self._head, b""
            self._transport.write(head + data)
        else:
            self._head, self._begun = data, True

    def close(self) -> None:
        if self._head and not self.is_closing():
            self.write(b"")
        self._transport.close()


class Connection(HttpToolsProtocol):
    """Uvicorn's HTTP connection, which has no limit of its own on a request's head or on a client's pace.

    `kept_up_to` is the time up to which the client has kept `SLOWEST_RATE`. It is never ahead of the clock, so a fast
    start does not pay for a stall.
    """

    budget: Connections

    held = _unread = 0
    _head = _parsed_head = 0  # The request's bytes that are not its body, and those of its finished URL and headers.
    _requests = _received = _answered = 0
    _deaf = False  # Whatever else the client sends is ignored.

    @property
    def waits_for_client(self) -> bool:
        return self._received <= self._answered or self.flow.write_paused or self.transport.is_closing()

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        transport.set_write_buffer_limits(_UNCOUNTED_BYTES)
        self.kept_up_to = time.monotonic()
        self.budget.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        super().connection_lost(exc)

    def _forget(self) -> None:
        """Stop counting the connection, and tell its request that the client has gone."""
        self.budget.hold(self, 0)
        self.budget.open.discard(self)
        self._end_request()

    def _end_request(self) -> None:
        self._deaf = True
        if self.cycle is not None and not self.cycle.response_complete:
            self.cycle.disconnected = True
            self.cycle.message_event.set()

    def drop(self) -> None:
        self._forget()
        self.transport.abort()

    def _moved(self, size: int) -> None:
        self.kept_up_to = min(time.monotonic(), self.kept_up_to + size / SLOWEST_RATE)

    def _count(self) -> None:
        """Note what the client has read since the last call, and what the connection holds."""
        unread = self.transport.get_write_buffer_size()
        self._moved(max(0, self._unread - unread))
        self._unread = unread
        if self in self.budget.open:
            self.budget.hold(self, self._head + (unread if self.flow.write_paused else 0))

    def check_pace(self) -> None:
        if self._unread:
            self._count()
        if not self.waits_for_client:
            self.kept_up_to = time.monotonic()
        idle = self._answered and self._answered == self._received == self._requests and not self._unread
        if time.monotonic() - self.kept_up_to > (IDLE_SECONDS if idle and not self._deaf else PATIENCE_SECONDS):
            if self._requests > self._answered and not (self._deaf or self._unread):
                self._refuse(408, f"the request stalled, or came slower than {SLOWEST_RATE // 1024} kB a second")
            else:
                self.drop()

    def _refuse(self, status: int, message: str) -> None:
        """Answer in JSON. Closing at once could lose the answer, so what the client still sends is read and ignored."""
        answer = refusal(status, message, {"Connection": "close"})
        head = b"".join(b"%b: %b\r\n" % header for header in answer.raw_headers)
        self._end_request()
        self._received, self.kept_up_to = self._answered, time.monotonic()
        if not self.transport.is_closing():
            self.transport.write(b"%b%b\r\n%b" % (STATUS_LINE[status], head, bytes(answer.body)))
            self.transport.write_eof()
            self.flow.resume_reading()

    def send_400_response(self, msg: str) -> None:
        if not self._deaf:
            self._refuse(400, "the request is not valid HTTP")

    def _stop_parsing(self, message: str | None = None) -> None:
        """Leave the parser from one of its callbacks. Uvicorn catches the error."""
        if message:
            self._refuse(400, message)
        self._deaf = True
        raise ValueError

    def data_received(self, data: bytes) -> None:
        if self._deaf:
            return
        self._moved(len(data))
        self._head += len(data)  # httptools collects an unfinished header without telling, so count what is not body.
        super().data_received(data)
        if not self._deaf:
            self._count()
            if self._head > _MOST_HEAD_BYTES:
                self._refuse(400, _LONG_HEAD)

    def on_message_begin(self) -> None:
        if self._requests > self._answered:
            # Uvicorn would queue pipelined requests without limit. HTTP lets a server answer the first and close.
            self.cycle.keep_alive = False
            self._stop_parsing()
        if self.flow.write_paused:
            self.transport.close()
            self._stop_parsing()
        self._requests += 1
        self.kept_up_to = time.monotonic()
        super().on_message_begin()

    def on_url(self, url: bytes) -> None:
        super().on_url(url)
        if len(self.url) > _MOST_URL_BYTES:
            self._stop_parsing(f"the URL is past the limit of {_MOST_URL_BYTES:,} bytes; {_USE_THE_BODY}")

    def on_header(self, name: bytes, value: bytes) -> None:
        super().on_header(name, value)
        if len(self.headers) > _MOST_HEADERS:
            self._stop_parsing(f"the request has over {_MOST_HEADERS} headers")

    def on_headers_complete(self) -> None:
        self._parsed_head = len(self.url) + sum(len(name) + len(value) for name, value in self.headers)
        if self._parsed_head > _MOST_HEAD_BYTES:
            self._stop_parsing(_LONG_HEAD)
        super().on_headers_complete()
        if self.cycle.scope["method"] != "HEAD":  # Its answer has no body to wait for.
            self.cycle.transport = _Joiner(self.transport)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        self._head = max(self._parsed_head, self._head - len(body) - _CHUNK_FRAMING_BYTES)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._received += 1
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._answered += 1
        self._head, self._parsed_head, self.kept_up_to = 0, 0, time.monotonic()
        self._count()
        super().on_response_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._count()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._count()


def budgeted_protocol() -> type[Connection]:
    """A protocol for Uvicorn, whose connections share one budget."""
    return type("Connection", (Connection,), {"budget": Connections()})
