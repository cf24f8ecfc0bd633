"""A real `regionmatch serve` on loopback, for the tests and the benchmark."""

import os
import re
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.hosts import until

COMMAND = [sys.executable, "-m", "regionmatch"]


@contextmanager
def serving(store, *flags, token="", states=("ok", "empty"), env=(), launcher=()):
    """A client, with the server's `process`, `url` and `log()`. The server must end cleanly.

    `launcher` is a command that sets limits and then becomes the server, such as `prlimit`.
    """
    with tempfile.TemporaryDirectory() as folder, open(log := Path(folder, "log"), "wb") as errors:
        arguments = [*launcher, *COMMAND, "serve", "--store", str(store), "--port", "0", *flags]
        process = subprocess.Popen(arguments, stderr=errors, env=os.environ | {"REGIONMATCH_TOKEN": token} | dict(env))

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r"http://127\.0\.0\.1:\d+(?=/)", log.read_text())

        try:
            with httpx.Client(base_url=(url := until(address)[0]), timeout=300, trust_env=False) as client:
                client.process, client.url, client.log = process, url, log.read_text
                until(lambda: client.get("/healthz").json()["status"] != "starting", 300)  # It may compile kernels.
                assert client.get("/healthz").json()["status"] in states, log.read_text()
                yield client
        finally:
            process.terminate()
            process.wait()
        assert process.returncode == 0, log.read_text()
        assert "Traceback" not in log.read_text(), log.read_text()


def connect(port, sent=b""):
    """A raw connection to loopback, which has sent some bytes. It takes in little unless it is read."""
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.settimeout(120)
    connection.connect(("127.0.0.1", port))
    connection.sendall(sent)
    return connection


def upload_head(length, path="/api/search"):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()
