"""A web server on loopback that notes what it is asked, for the tests and the benchmark."""

import contextlib
import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Asked(NamedTuple):
    target: str
    headers: dict[str, str]
    time: float


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm, wbufsize = "HTTP/1.1", True, -1

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def stream(self, pieces):
        """Send bytes as they are, and hang up."""
        self.close_connection = True
        for piece in pieces:
            self.connection.sendall(piece)

    def file(self, data):
        site, path = self.server, self.path.partition("?")[0]
        headers = {"ETag": f'"{hashlib.md5(data).hexdigest()}{site.salt}"'} if "etag" in site.validators else {}
        if "date" in site.validators:
            headers["Last-Modified"] = self.date_time_string(site.times.get(path, 1_600_000_000))
        sent = self.headers["If-None-Match"] or self.headers["If-Modified-Since"]
        if sent in headers.values():
            return self.answer(304, b"", headers)
        site.bodies.append(self.path)
        self.answer(200, data, headers)

    def do_GET(self):
        site = self.server
        with site.lock:
            site.asked.append(Asked(self.path, dict(self.headers), time.monotonic()))
            site.open += 1
            site.most_open = max(site.most_open, site.open)
        refusal = site.before(self)
        with site.lock:
            site.open -= 1
        page = refusal or site.pages.get(self.path) or site.pages.get(self.path.partition("?")[0], 404)
        page(self) if callable(page) else self.answer(page) if isinstance(page, int) else self.file(page)


class Site(ThreadingHTTPServer):
    """`pages` gives each path its bytes, a status, or a function of the handler.

    before:     is called with each request's handler, and may return a page to give in its place.
    validators: "etag", "date", both or neither. `salt` is part of every ETag, and `times` has the dates by path.
    bodies:     the requests that were answered with a file.
    most_open:  the most requests that were inside `before` at once.
    """

    request_queue_size = 256

    def __init__(self, pages=(), validators=("etag", "date"), address="127.0.0.1", tls=None):
        super().__init__((address, 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(tls)}://{address}:{self.server_port}"
        self.pages, self.validators, self.salt, self.times = dict(pages), validators, "", {}
        self.asked, self.bodies, self.lock, self.open, self.most_open = [], [], threading.Lock(), 0, 0
        self.before = lambda handler: None

    def server_bind(self):
        self.socket.bind(self.server_address)  # The base class would look the address's name up.
        self.server_port = self.socket.getsockname()[1]

    def handle_error(self, *_):
        """Clients hang up on purpose."""

    def forget(self):
        self.asked, self.bodies, self.most_open = [], [], 0


@contextlib.contextmanager
def site(*arguments, **keywords):
    with Site(*arguments, **keywords) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def redirect(location):
    return lambda handler: handler.answer(302, b"moved", {"Location": location})
