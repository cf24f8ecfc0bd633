"""Connections to web servers: to an address that was checked first, with TLS verified, and with time limits."""

import functools
import http.client
import io
import logging
import os
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import certifi
from urllib3 import BaseHTTPResponse
from urllib3.connection import HTTPConnection, HTTPSConnection
from urllib3.exceptions import ConnectTimeoutError, HTTPError

from regionmatch.index.io import redirects
from regionmatch.index.io.redirects import Origin

SLOWEST = 8192  # bytes a second
LONGEST = 30  # A whole answer may take this many times as long as a server may be silent.
_ADDRESSES = 4  # The most addresses of one name that are tried.
_SKIPPED_BYTES = 2**16  # An unwanted body of up to this size is read, so that its connection can be used again.

_thread = threading.local()
# urllib3 warns of a malformed header with the whole URL, signature included.
logging.getLogger("urllib3.connection").addFilter(lambda record: not getattr(_thread, "asking", False))


class PrivateAddressError(Exception):
    """A public server has redirected to a name that has no public address."""


class NoConnectionError(Exception):
    """No connection could be made. `__cause__` says why, and `redirected` whether another server had answered."""

    def __init__(self, redirected: bool) -> None:
        self.redirected = redirected


class _Paced(io.RawIOBase):
    """An answer's bytes. A socket's timeout alone would let a server send one byte at a time for ever.

    The server starts with `seconds` of credit. Waiting for it spends that, and each `SLOWEST` bytes earn a second back.
    """

    def __init__(self, raw: Any, seconds: float) -> None:
        self._raw, self._seconds, self._credit = raw, seconds, seconds
        self._deadline = time.monotonic() + LONGEST * seconds

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        start = time.monotonic()
        if self._credit < 0 or start > self._deadline:
            raise TimeoutError
        count: int = self._raw.readinto(buffer)
        self._credit = min(self._seconds, self._credit - (time.monotonic() - start) + count / SLOWEST)
        return count

    def close(self) -> None:
        self._raw.close()
        super().close()


class _PacedResponse(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, *arguments: Any, **keywords: Any) -> None:
        super().__init__(sock, *arguments, **keywords)
        self.fp = io.BufferedReader(_Paced(self.fp.detach(), sock.gettimeout() or 0))


@functools.lru_cache(maxsize=2)
def _tls(*variables: str | None) -> ssl.SSLContext:
    """Trusts the system's authorities, or those that OpenSSL's `variables` name, and Mozilla's."""
    context = ssl.create_default_context()
    context.load_verify_locations(certifi.where())
    return context


def _connect_to(origin: Origin, address: str, seconds: float) -> HTTPConnection:
    if origin.scheme == "https":
        context = _tls(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
        connection: HTTPConnection = HTTPSConnection(
            address, origin.port, timeout=seconds, ssl_context=context, server_hostname=origin.host
        )
    else:
        connection = HTTPConnection(address, origin.port, timeout=seconds)
    connection.response_class = _PacedResponse
    try:
        connection.connect()
    except BaseException:
        connection.close()
        raise
    return connection


def _connect(origin: Origin, sender: str | None, seconds: float) -> HTTPConnection:
    """The name is looked up once, so the address that is checked is the one that is connected to."""
    try:
        found = socket.getaddrinfo(origin.host, origin.port, type=socket.SOCK_STREAM)
        addresses = [str(it[4][0]) for it in found if redirects.may_lead(sender, str(it[4][0]))][:_ADDRESSES]
        if not addresses:
            raise PrivateAddressError
        for address in addresses[:-1]:
            with suppress(ConnectTimeoutError):  # urllib3's error for a refused connection is one too.
                return _connect_to(origin, address, seconds)
        return _connect_to(origin, addresses[-1], seconds)
    except (OSError, HTTPError) as error:
        raise NoConnectionError(sender is not None) from error


class Connections:
    """Keeps up to `most` connections open between requests. Threads may share it."""

    def __init__(self, most: int, seconds: float) -> None:
        self._most, self._seconds = most, seconds
        self._idle: list[tuple[Origin, HTTPConnection]] = []
        self._lock = threading.Lock()

    def _take(self, origin: Origin, sender: str | None) -> HTTPConnection:
        with self._lock:
            for at in reversed(range(len(self._idle))):
                place, connection = self._idle[at]
                if place == origin and redirects.may_lead(sender, connection.host):
                    del self._idle[at]
                    if connection.is_connected:
                        return connection
                    connection.close()
        return _connect(origin, sender, self._seconds)

    def _keep(self, origin: Origin, connection: HTTPConnection) -> None:
        with self._lock:
            self._idle.append((origin, connection))
            while len(self._idle) > self._most:
                self._idle.pop(0)[1].close()

    def close(self) -> None:
        """Close the idle connections now, and the others when their requests end."""
        with self._lock:
            self._most = 0
            while self._idle:
                self._idle.pop()[1].close()

    @contextmanager
    def get(
        self, origin: Origin, target: str, headers: Mapping[str, str], sender: str | None
    ) -> Iterator[tuple[BaseHTTPResponse, str]]:
        """An answer whose body is still to be read, and the IP address that gave it. See `may_lead` for `sender`."""
        connection, response, reusable = self._take(origin, sender), None, False
        try:
            _thread.asking = True
            connection.request("GET", target, headers=headers, preload_content=False)
            response = connection.getresponse()
            yield response, connection.host
            with suppress(HTTPError):
                if response.length_remaining is not None and response.length_remaining <= _SKIPPED_BYTES:
                    response.drain_conn()
                reusable = response.isclosed() and not response.length_remaining and not connection.is_closed
        finally:
            _thread.asking = False
            if response:
                response.close()
            self._keep(origin, connection) if reusable else connection.close()
