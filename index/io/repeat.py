"""Reading many small objects quickly, by repeating a request of boto3's with other keys.

One read through boto3 takes longer than encoding a small image. So once boto3 has read one object, later reads go
straight to the address that it used, with its credentials. Only a plain success is accepted here. Anything else is
asked again through boto3, which has the retries, the redirects and the errors.
"""

import hashlib
import hmac
import socket
import ssl
import time
import weakref
from contextlib import suppress
from functools import cached_property
from itertools import takewhile
from typing import Any, NamedTuple
from urllib.parse import SplitResult, quote, urlsplit

from botocore.httpsession import get_cert_path
from botocore.utils import get_environ_proxies

from regionmatch.index.io import aws

_NO_BODY = hashlib.sha256().hexdigest()


def note_route(http_response: Any, parsed: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    """A handler of boto3's `after-call` event. It adds to the answer where the request went and how it was signed."""
    parsed["Route"] = http_response.url, context.get("signing", {})


def signed_headers(host: str, path: str, region: str, credentials: Any) -> dict[str, str]:
    """The headers of a GET under AWS Signature Version 4."""
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(time.time()))
    headers = {"host": host, "x-amz-content-sha256": _NO_BODY, "x-amz-date": now}
    if credentials.token:
        headers["x-amz-security-token"] = credentials.token
    names, scope = ";".join(headers), f"{now[:8]}/{region}/s3/aws4_request"
    request = "\n".join(["GET", path, "", *(f"{name}:{value}" for name, value in headers.items()), "", names, _NO_BODY])
    key = f"AWS4{credentials.secret_key}".encode()
    for text in *scope.split("/"), f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}":
        key = hmac.digest(key, text.encode(), "sha256")
    proof = f"Credential={credentials.access_key}/{scope}, SignedHeaders={names}, Signature={key.hex()}"
    return headers | {"authorization": f"AWS4-HMAC-SHA256 {proof}"}


def _exchange(connection: socket.socket, path: str, headers: dict[str, str], limit: float) -> tuple[bytes, Any] | None:
    """Send a GET, and return the body and headers of a whole, successful answer of at most `limit` bytes."""
    connection.sendall("\r\n".join([f"GET {path} HTTP/1.1", *map(": ".join, headers.items()), "", ""]).encode())
    with connection.makefile("rb") as answer:
        if not answer.readline().startswith(b"HTTP/1.1 206" if "Range" in headers else b"HTTP/1.1 200"):
            return None
        lines = (line.decode("latin-1").partition(":") for line in takewhile(bytes.strip, answer))
        found = {name.lower(): value.strip() for name, _, value in lines}
        length = found.get("content-length", "")
        if not length.isdecimal() or int(length) > limit or "transfer-encoding" in found:
            return None
        data = answer.read(int(length))
    return (data, found) if len(data) == int(length) else None


class _Route(NamedTuple):
    """A bucket's address and region, and the connections to it that no thread is using."""

    base: SplitResult
    region: str
    idle: list[socket.socket]


def _close_all(connections: list[socket.socket]) -> None:
    with suppress(IndexError):
        while True:
            connections.pop().close()


class Repeater:
    """`session` gives the credentials, or is None for a public bucket. `authorities` is a file of certificates."""

    def __init__(self, session: Any, authorities: str | None) -> None:
        self._session, self._authorities = session, authorities
        self._route: _Route | None = None

    def learn(self, key: str, answer: dict[str, Any]) -> None:
        """Take the bucket's address and region from an answer. Proxies and other signatures are left to boto3."""
        url, signing = answer["Route"]
        base = urlsplit(url.removesuffix(quote(key)))
        usable = url.endswith(quote(key)) and signing.get("signing_name") == "s3" and "region" in signing
        if (
            usable
            and not (self._route and self._route[:2] == (base, signing["region"]))
            and not get_environ_proxies(url)
        ):
            self._route = _Route(base, signing["region"], [])
            weakref.finalize(self, _close_all, self._route.idle)

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context(cafile=get_cert_path(self._authorities or True))

    def _connection(self, route: _Route) -> socket.socket:
        with suppress(IndexError):
            return route.idle.pop()
        host, secure = route.base.hostname, route.base.scheme == "https"
        connection = socket.create_connection((host, route.base.port or (443 if secure else 80)), aws.CONNECT_SECONDS)
        connection.settimeout(aws.SILENCE_SECONDS)
        return self._tls.wrap_socket(connection, server_hostname=host) if secure else connection

    def get(self, key: str, part: dict[str, str], limit: float) -> tuple[bytes, Any] | None:
        """The body and the headers of an object, or None if boto3 must be asked. `part` may hold a `Range`."""
        if not (route := self._route):
            return None
        path, headers = route.base.path + quote(key), {"host": route.base.netloc}
        if self._session:
            credentials = self._session.get_credentials().get_frozen_credentials()
            headers = signed_headers(route.base.netloc, path, route.region, credentials)
        answer = None
        with suppress(OSError):
            connection = self._connection(route)
            try:
                answer = _exchange(connection, path, headers | part, limit)
            finally:
                route.idle.append(connection) if answer else connection.close()
        return answer
