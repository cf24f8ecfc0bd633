"""Listening on an address, and running the service there until a signal stops it."""

import gc
import ipaddress
import logging
import math
import os
import signal
import socket
from collections.abc import Sequence
from typing import Any

import uvicorn
from PIL import Image

from regionmatch.index.errors import Error, Keyword, UsageError
from regionmatch.index.images import MAX_BYTES, quieten_libtiff
from regionmatch.index.sources import AnyRoots, is_s3, parse_roots
from regionmatch.index.store import Location, Store
from regionmatch.jobs.live import Publisher
from regionmatch.service.access import Access
from regionmatch.service.api import create_app
from regionmatch.service.connections import IDLE_SECONDS, budgeted_protocol
from regionmatch.service.versions import Versions
from regionmatch.service.workers import DECODE_MEMORY

_UNSENT_BYTES = 2**16
_SHORTEST_GOOD_TOKEN = 16

_log = logging.getLogger("regionmatch")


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
        listener = socket.create_server(address, family=family, dualstack_ipv6=address[0] == "::")
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        raise Error(
            f"cannot listen on {address[0]}, port {address[1]}: {cause}; give another ",
            Keyword("host"),
            " or ",
            Keyword("port"),
        ) from None
    # Connections inherit this. Without it the kernel would hold megabytes for each client that does not read.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, _UNSENT_BYTES)
    return listener


def serve(
    store: Location,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    allowed_host: Sequence[str] = (),
    token: str | None = None,
    max_upload: float = 64,
    decode_memory: float = DECODE_MEMORY / 1e6,
    refresh: float = 1,
    uploads: Location | None = None,
    root: AnyRoots = None,
) -> None:
    """Serve a store until SIGINT or SIGTERM. The sizes are in megabytes, and `refresh` is in seconds.

    With `uploads`, clients that have the token can add and remove images, which are saved in that folder or prefix.
    """
    if not 0 < max_upload * 1e6 <= MAX_BYTES:
        raise UsageError(
            Keyword("max_upload"), f" is a number of megabytes from above 0 to {MAX_BYTES // 10**6}, not {max_upload:g}"
        )
    if not 100 <= decode_memory < math.inf:
        raise UsageError(Keyword("decode_memory"), f" is a number of megabytes from 100 up, not {decode_memory:g}")
    if not 0 < refresh <= 86400:
        raise UsageError(Keyword("refresh"), f" is a number of seconds from above 0 to 86400, not {refresh:g}")
    family, address = _address(host, port)
    bound = ipaddress.ip_address(address[0])
    exposed = not bound.is_loopback
    access = Access(token, [*allowed_host, host, *([socket.gethostname()] if exposed else [])], exposed)
    if uploads is not None and not access.token:
        raise UsageError(Keyword("uploads"), " needs a token, also on loopback; set REGIONMATCH_TOKEN to a long secret")
    versions = Versions(opened := Store(store), parse_roots(root), refresh)
    # An empty folder may be waiting for its first run. A path that does not exist is probably mistyped.
    if not opened.exists() and not (is_s3(opened.location) or os.path.isdir(opened.location)):
        opened.require()

    listener = _listen(family, address)
    publisher = None if uploads is None else Publisher(store, uploads, root, versions.adopt)
    config = uvicorn.Config(
        create_app(versions, access, round(max_upload * 1e6), round(decode_memory * 1e6), publisher),
        http=budgeted_protocol(),
        ws="none",
        lifespan="off",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=IDLE_SECONDS,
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
    quieten_libtiff()
    versions.start(publisher.warm) if publisher else versions.start()
    server.run([listener])
    if publisher:
        publisher.close()
