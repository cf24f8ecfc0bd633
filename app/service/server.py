"""Listening on an address, and running the service there until a signal stops it."""

import gc
import ipaddress
import logging
import os
import signal
import socket
from collections.abc import Sequence
from typing import Any

import uvicorn
from PIL import Image
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from regionmatch.index.errors import Error, Keyword, UsageError
from regionmatch.index.images import MAX_BYTES
from regionmatch.index.sources import AnyRoots, is_s3, parse_roots
from regionmatch.index.store import Location, Store
from regionmatch.service.access import Access
from regionmatch.service.api import create_app
from regionmatch.service.versions import Versions

_MOST_HEAD_BYTES = 2**17
_SHORTEST_GOOD_TOKEN = 16

_log = logging.getLogger("regionmatch")


class _Protocol(HttpToolsProtocol):
    """Limits the size of a request's URL and headers. httptools alone would collect them without end."""

    _head = 0

    def data_received(self, data: bytes) -> None:
        self._head += len(data)
        super().data_received(data)
        if self._head > _MOST_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's headers are too long.")

    def on_body(self, body: bytes) -> None:
        self._head = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._head = 0
        super().on_message_complete()


def _address(host: str, port: int) -> tuple[socket.AddressFamily, Any]:
    if not 0 <= port <= 65535:
        raise UsageError(Keyword("port"), f" is a number from 0 to 65535, not {port}")
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        raise UsageError(Keyword("host"), f" takes an address or a name of this machine, not {host!r}") from None
    family, *_, address = min(found, key=lambda entry: entry[0])  # IPv4 first
    return family, address


def _listen(family: socket.AddressFamily, address: Any) -> socket.socket:
    try:
        return socket.create_server(address, family=family, dualstack_ipv6=address[0] == "::")
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise Error(
            f"cannot listen on {address[0]}, port {address[1]}: {cause}; give another ",
            Keyword("host"),
            " or ",
            Keyword("port"),
        ) from None


def serve(
    store: Location,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    allowed_host: Sequence[str] = (),
    token: str | None = None,
    max_upload: float = 64,
    refresh: float = 1,
    root: AnyRoots = None,
) -> None:
    """Serve a store until SIGINT or SIGTERM. `max_upload` is in megabytes, and `refresh` in seconds."""
    if not 0 < max_upload * 1e6 <= MAX_BYTES:
        raise UsageError(
            Keyword("max_upload"), f" is a number of megabytes from above 0 to {MAX_BYTES // 10**6}, not {max_upload:g}"
        )
    if not 0 < refresh <= 86400:
        raise UsageError(Keyword("refresh"), f" is a number of seconds from above 0 to 86400, not {refresh:g}")
    family, address = _address(host, port)
    bound = ipaddress.ip_address(address[0])
    exposed = not bound.is_loopback
    access = Access(token, [*allowed_host, host, *([socket.gethostname()] if exposed else [])], exposed)
    versions = Versions(opened := Store(store), parse_roots(root), refresh)
    # An empty folder may be waiting for its first run. A path that does not exist is probably mistyped.
    if not opened.exists() and not (is_s3(opened.location) or os.path.isdir(opened.location)):
        opened.require()

    listener = _listen(family, address)
    config = uvicorn.Config(
        create_app(versions, access, round(max_upload * 1e6)),
        http=_Protocol,
        ws="none",
        lifespan="off",
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=75,  # Longer than proxies keep theirs, so that none sends into a closing connection.
        timeout_graceful_shutdown=20,
    )
    server = uvicorn.Server(config)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, server.handle_exit)  # Uvicorn raises the signal again once it has stopped.
    if exposed and len(access.token) < _SHORTEST_GOOD_TOKEN:
        _log.warning("the token is short enough to guess; use %d characters or more", _SHORTEST_GOOD_TOKEN)
    shown = "localhost" if bound.is_unspecified else f"[{bound}]" if bound.version == 6 else bound
    _log.info("the dashboard is at http://%s:%d/", shown, listener.getsockname()[1])
    gc.set_threshold(2000)  # The command delays garbage collection, which suits only a short run.
    Image.core.set_block_size(2**28)  # malloc returns a block this large to the system, and would keep small ones.
    versions.start()
    server.run([listener])
