"""Who may ask: the Host header, the site that a request comes from, and the token."""

import hmac
import ipaddress
import re
from collections.abc import Awaitable, Iterable
from pathlib import Path
from urllib.parse import parse_qs

from starlette.requests import Request, cookie_parser
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from regionmatch.index.errors import Keyword, UsageError
from regionmatch.service.replies import refusal
from regionmatch.service.sessions import SESSION_SECONDS, Sessions
from regionmatch.service.uploads import chunks

STATIC = Path(__file__).with_name("static")

_MOST_FORM_BYTES = 4096
_CHALLENGE = {"WWW-Authenticate": "Bearer", "Cache-Control": "no-store"}
_PUBLIC = ("/healthz", "/sign-in", "/sign-out", "/static/base.css", "/static/icon.svg")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|((?:\*\.)?[\w.-]+?)\.?)(?::(\d*))?", re.ASCII)
_POLICY = "default-src 'self'; img-src 'self' blob: data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"x-content-type-options", b"nosniff"),
]


def _host_name(text: str) -> str | None:
    """The name or address in a Host header, without its port."""
    return (match := _HOST.fullmatch(text.lower())) and (match[1] or match[2])


def _allowed_name(given: str) -> str:
    given = given.strip()
    if name := given if given == "*" else _host_name(given) or _host_name(f"[{given}]"):
        return name
    raise UsageError(
        Keyword("allowed_host"), f" takes a name such as photos.example.org or *.example.org, not {given!r}"
    )


class Access:
    """The rules. `exposed` says that the service listens on more than loopback."""

    def __init__(self, token: str | None = None, hosts: Iterable[str] = (), exposed: bool = False) -> None:
        self.token = (token or "").strip().encode(errors="surrogateescape")
        if exposed and not self.token:
            raise UsageError("an address other than loopback needs a token; set REGIONMATCH_TOKEN to a long secret")
        self._names, self._exposed = {"localhost", *map(_allowed_name, hosts)}, exposed
        self._endings = tuple(name[1:] for name in self._names if name.startswith("*"))
        self._sessions = Sessions(self.token)
        self._page = (STATIC / "sign-in.html").read_text("utf-8")

    def knows(self, host: str) -> bool:
        """Whether a Host header means this service. Rebinding needs a name, so an address is always safe."""
        if not (name := _host_name(host)):
            return False
        if name in self._names or name.endswith(self._endings):
            return True
        try:
            return ipaddress.ip_address(name).is_loopback or self._exposed
        except ValueError:
            return False

    def _is_token(self, given: bytes) -> bool:
        return hmac.compare_digest(given.strip(), self.token)

    def has_token(self, headers: dict[bytes, bytes]) -> bool:
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        return bool(self.token) and scheme.lower() == b"bearer" and self._is_token(given)

    def admits(self, headers: dict[bytes, bytes]) -> bool:
        return not self.token or self.has_token(headers) or self._sessions.holds(_cookie(headers))

    def _form(self, status: int, wrong: bool = False) -> Response:
        return HTMLResponse(self._page.replace(" hidden>", ">") if wrong else self._page, status, _CHALLENGE)

    def challenge(self, page: bool) -> Response:
        """The answer to a request without the token: the form for a browser's `page`, and otherwise JSON."""
        if page:
            return self._form(401)
        return refusal(401, "send the service's token in the header `Authorization: Bearer TOKEN`", _CHALLENGE)

    async def sign_in(self, request: Request) -> Response:
        """Show the form, or take it. A browser keeps the address's `#page` through the redirect."""
        response, headers = RedirectResponse(".", 303), dict(request.scope["headers"])
        if request.method != "POST" or not self.token:
            return response if self.admits(headers) else self._form(200)
        body = b"".join([chunk async for chunk in chunks(request, _MOST_FORM_BYTES)])
        given = parse_qs(body.decode("latin-1"), encoding="latin-1").get("token", [""])[0]
        if not self._is_token(given.encode("latin-1")):
            return self._form(401, wrong=True)
        self._sessions.end(_cookie(headers))  # The new cookie replaces it, so it could never be signed out.
        name, secure = _cookie_name(request.headers["host"]), request.headers.get("origin", "").startswith("https:")
        response.set_cookie(name, self._sessions.begin(), SESSION_SECONDS, secure=secure, httponly=True, samesite="lax")
        return response

    async def sign_out(self, request: Request) -> Response:
        self._sessions.end(_cookie(dict(request.scope["headers"])))
        response = RedirectResponse(".", 303)
        response.delete_cookie(_cookie_name(request.headers["host"]))
        return response


def _cookie(headers: dict[bytes, bytes]) -> str:
    cookies = cookie_parser(headers.get(b"cookie", b"").decode("latin-1"))
    return cookies.get(_cookie_name(headers[b"host"].decode()), "")


def _cookie_name(host: str) -> str:
    """A host's ports share their cookies, so each service on it needs a name of its own."""
    return "regionmatch" + "".join(re.findall(r":(\d+)$", host))


def _from_another_site(scope: Scope, headers: dict[bytes, bytes]) -> bool:
    """Whether another site's page sent the request. Such a page may only link to the dashboard."""
    if site := headers.get(b"sec-fetch-site"):
        followed = (scope["method"], headers.get(b"sec-fetch-dest")) == ("GET", b"document")
        return site not in (b"same-origin", b"none") and not (followed and scope["path"] in ("/", "/sign-in"))
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2].lower() != headers[b"host"].lower()


class Guard:
    """ASGI middleware that applies `Access` before anything is read, and gives every answer its protective headers."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    def _refusal(self, scope: Scope) -> Response | None:
        headers = dict(scope["headers"])
        if not self._access.knows(headers.get(b"host", b"").decode("latin-1")):
            return refusal(400, "the Host header names another host; add it to the service's allowed hosts")
        if _from_another_site(scope, headers):
            return refusal(403, "pages of other sites may not use this service")
        if (
            scope["path"] in _PUBLIC
            or (scope["method"], scope["path"]) == ("POST", "/")
            or self._access.admits(headers)
        ):
            return None
        return self._access.challenge(scope["path"] == "/" and b"text/html" in headers.get(b"accept", b""))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        def protected(message: Message) -> Awaitable[None]:
            if "status" in message:
                message["headers"] = [*message["headers"], *_HEADERS]
            return send(message)

        await (self._refusal(scope) or self._app)(scope, receive, protected)
