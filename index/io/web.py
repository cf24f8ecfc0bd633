"""One GET of a URL, with its redirects. A failure's message never holds any part of the URL."""

import base64
import calendar
import email.utils
import http.client
import socket
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes, urljoin, urlsplit

import xxhash
from urllib3 import BaseHTTPResponse
from urllib3.exceptions import DecodeError, HTTPError, NewConnectionError, TimeoutError as SilenceError

from regionmatch.index.io.connections import Connections, NoConnectionError, PrivateAddressError
from regionmatch.index.io.receipts import Receipt
from regionmatch.index.io.redirects import PORTS, Origin, keeps_login, may_change_scheme
from regionmatch.index.redaction import split_login, without_secrets
from regionmatch.index.version import __version__

REDIRECTS = 10
_CHUNK = 2**18
_AS_WRITTEN = "!#$%&'()*+,/:;=?@[\\]^`{|}~"  # A signature may cover the very spelling of a URL.
_HEADERS = {"User-Agent": f"regionmatch/{__version__}", "Accept": "image/*,*/*;q=0.8", "Accept-Encoding": "identity"}


class WebError(Exception):
    """A request that failed.

    passing: whether trying again soon may help.
    busy:    whether the server asked for fewer requests. `wait` is its Retry-After in seconds, if it gave one.
    outage:  whether the whole server may be down. `reached` is false if it took no connection.
    """

    def __init__(
        self,
        reason: str,
        *,
        passing: bool = False,
        busy: bool = False,
        wait: float | None = None,
        outage: bool = False,
        reached: bool = True,
    ) -> None:
        super().__init__(reason)
        self.passing, self.busy, self.wait, self.outage, self.reached = passing, busy, wait, outage, reached


class OversizeError(Exception):
    """A body that is larger than the limit."""


class Body(NamedTuple):
    """`data` is None if the server says that the receipt which was sent still holds."""

    data: bytearray | None
    receipt: Receipt


def _parts(url: str) -> tuple[Origin, str, str]:
    """A URL's origin, and its Host header and target as they are sent. Raises `ValueError`."""
    parts = urlsplit(url)
    if not parts.hostname or " " in parts.hostname:
        raise ValueError
    origin = Origin(parts.scheme, parts.hostname.encode("idna").decode(), parts.port or PORTS[parts.scheme])
    host = f"[{origin.host}]" if ":" in origin.host else origin.host
    target = quote((parts.path or "/") + "?" * bool(parts.query) + parts.query, _AS_WRITTEN, errors="surrogateescape")
    return origin, host if origin.port == PORTS[origin.scheme] else f"{host}:{origin.port}", target


def _seconds(date: str) -> int:
    """An HTTP date in seconds since 1970, or 0 if it is not one."""
    with suppress(ValueError, OverflowError):
        return calendar.timegm(email.utils.parsedate_to_datetime(date).utctimetuple())
    return 0


def _validator(response: BaseHTTPResponse, name: str) -> str:
    text = response.headers.get(name, "").strip()
    return text if text.isascii() and text.isprintable() and len(text) <= 256 else ""


def _receipt(response: BaseHTTPResponse, signed: bool, place: str) -> Receipt:
    etag, date = _validator(response, "ETag"), _validator(response, "Last-Modified")
    modified, now = _seconds(date), _seconds(response.headers.get("Date", ""))
    if etag:
        return Receipt(signed, modified, place, etag)
    # A file that was written in the second of the answer could change again under the same date.
    return Receipt(signed, modified, place, date=date) if modified and (modified < now or not now) else Receipt(signed)


def _still_holds(receipt: Receipt, response: BaseHTTPResponse) -> bool:
    """Whether a 304 is about the receipt's image. Many servers give one for a file that has been put back in time."""
    return bool(receipt.etag) or _seconds(_validator(response, "Last-Modified")) in (0, receipt.modified)


def _retry_after(response: BaseHTTPResponse) -> float | None:
    text = response.headers.get("Retry-After", "").strip()
    if text.isdecimal():
        return float(text)
    then, now = _seconds(text), _seconds(response.headers.get("Date", "")) or time.time()
    return max(0, then - now) if then else None


def _refusal(response: BaseHTTPResponse, signed: bool) -> WebError:
    status = response.status
    reason = f"the server answered {status} {http.client.responses.get(status, '')}".strip()
    if signed and status in (400, 401, 403):
        reason += "; if the URL's signature or login has expired, renew it in the list"
    passing = status in (408, 429, 500, 502, 503, 504)
    wait = _retry_after(response) if passing else None
    busy = status == 429 or wait is not None
    return WebError(reason, passing=passing, busy=busy, wait=wait, outage=passing and status != 500)


def _failure(error: Exception) -> WebError:
    """Say in our own words what went wrong, since the libraries' messages can quote the URL."""
    cause, reached = (error.__cause__, error.redirected) if isinstance(error, NoConnectionError) else (error, True)
    if isinstance(cause, PrivateAddressError):
        return WebError("it redirects from a public address to a private one, which is not followed")
    if isinstance(cause, socket.gaierror):
        again = cause.errno == socket.EAI_AGAIN
        return WebError("the host's name was not found", passing=again, outage=True, reached=reached)
    if isinstance(cause, ssl.SSLCertVerificationError):
        reason = f"the server's certificate is not trusted ({cause.verify_message.rstrip('.')})"
        return WebError(reason + "; for your own authority, set SSL_CERT_FILE", outage=True, reached=reached)
    if isinstance(cause, NewConnectionError):
        words = (getattr(cause.__cause__, "strerror", None) or "no connection").lower()
        return WebError(f"cannot connect to the server: {words}", passing=True, outage=True, reached=reached)
    if isinstance(cause, TimeoutError | SilenceError):
        reason = "the server was too slow; to wait longer, raise REGIONMATCH_URL_SECONDS"
        return WebError(reason, outage=True, reached=reached)
    if isinstance(cause, DecodeError):
        return WebError("the server's compression of it is damaged")
    if isinstance(cause, ssl.SSLError) and cause is not error:
        return WebError(f"TLS failed ({cause.reason or 'the server hung up'})", passing=True, outage=True)
    return WebError("the server hung up, or its answer was cut off or not HTTP", passing=True, outage=True)


def _read(response: BaseHTTPResponse, limit: int, hold: Callable[[int], None]) -> bytearray:
    if (response.length_remaining or 0) > limit and "Content-Encoding" not in response.headers:
        raise OversizeError
    data = bytearray()
    while chunk := response.read(_CHUNK):  # urllib3 unpacks no more than it is asked for.
        if len(data) + len(chunk) > limit:
            raise OversizeError
        hold(len(chunk))
        data += chunk
    return data


def get(connections: Connections, url: str, known: Receipt, limit: int, hold: Callable[[int], None]) -> Body:
    """Fetch a URL, unless `known` still holds. Raises `WebError`, or `OversizeError` past `limit` bytes.

    `hold` is told the size of each piece of the body, and may make the download wait.
    """
    try:
        return _follow(connections, url, known, limit, hold)
    except (OSError, HTTPError, http.client.HTTPException, NoConnectionError, PrivateAddressError) as error:
        raise _failure(error) from None
    except ValueError:
        raise WebError("it is not a valid URL, or redirects to one that is not") from None


def _follow(connections: Connections, url: str, known: Receipt, limit: int, hold: Callable[[int], None]) -> Body:
    signed, (url, login) = without_secrets(url)[5:] != url[5:], split_login(url)
    listed, sender = _parts(url)[0], None
    for _ in range(REDIRECTS + 1):
        origin, host, target = _parts(url)
        place = xxhash.xxh3_64_hexdigest(without_secrets(url).encode(errors="surrogateescape"))
        headers = {"Host": host} | _HEADERS
        if login and keeps_login(listed, origin):
            pair = unquote_to_bytes((login + ":" * (":" not in login)).encode(errors="surrogateescape"))
            headers["Authorization"] = "Basic " + base64.b64encode(pair).decode()
        if conditional := place == known.place:
            headers |= {"If-None-Match": known.etag} if known.etag else {"If-Modified-Since": known.date}
        with connections.get(origin, target, headers, sender) as (response, address):
            if response.status == 200:
                return Body(_read(response, limit, hold), _receipt(response, signed, place))
            if response.status == 304 and conditional:
                if _still_holds(known, response):
                    return Body(None, known._replace(signed=signed))
                known = Receipt()
                continue
            location = response.get_redirect_location()
        if not location:
            raise _refusal(response, signed)
        # Python reads a header as Latin-1, and servers write UTF-8.
        url, sender = urljoin(url, location.encode("latin-1").decode(errors="surrogateescape")), address
        if not may_change_scheme(origin.scheme, urlsplit(url).scheme):
            raise WebError(f"it redirects from {origin.scheme} to another scheme, which is not followed")
    raise WebError(f"it redirects more than {REDIRECTS} times")
