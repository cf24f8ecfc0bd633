"""An HTTP proxy on loopback, through which tests watch and disturb the requests to their own S3 server."""

import contextlib
import socket
import struct
import threading
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest


class Exchange(BaseHTTPRequestHandler):
    """One request. The server's `rule` handles it, with these methods."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        self.server.seen.append((self.command, self.path))
        self.body = None
        with contextlib.suppress(OSError):
            self.server.rule(self)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def take(self, bytes_a_second=float("inf")):
        """Read the request's body."""
        if self.body is None:
            self.body, size, started = bytearray(), int(self.headers.get("Content-Length", 0)), time.monotonic()
            while len(self.body) < size and (piece := self.rfile.read(min(size - len(self.body), 2**17))):
                self.body += piece
                time.sleep(max(0, started + len(self.body) / bytes_a_second - time.monotonic()))
        return self.body

    def ask(self):
        """The real server's answer, as the arguments of `answer`."""
        headers = {name: value for name, value in self.headers.items() if name.lower() != "expect"}
        with contextlib.closing(HTTPConnection(self.server.behind)) as connection:
            connection.request(self.command, self.path, self.take() or None, headers)
            answer = connection.getresponse()
            kept = {name: value for name, value in answer.getheaders() if name != "Transfer-Encoding"}
            return answer.status, answer.read(), kept

    def answer(self, status, body=b"", headers=()):
        self.take()
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(body)} | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def refuse(self, status, code, headers=()):
        self.answer(status, f"<Error><Code>{code}</Code><Message>No.</Message></Error>".encode(), headers)

    def forward(self):
        self.answer(*self.ask())

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True
        self.rfile.close()
        self.connection.close()

    def stall(self):
        """Say nothing until the client hangs up."""
        self.rfile.read()
        self.close_connection = True

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def proxying(endpoint, tls=None):
    """A server with a `url`, the (method, path) of the requests it has `seen`, and a `rule` that tests may replace."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Exchange) as server:
        server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2**17)
        server.socket.listen(128)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.behind, server.seen, server.rule = urlsplit(endpoint).netloc, [], Exchange.forward
        server.url = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # Clients hang up.
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def proxy(s3, minio, monkeypatch):
    """A proxy before the session's server, with the AWS variables set to go through it."""
    with proxying(minio) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield server
