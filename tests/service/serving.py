"""A real `regionmatch serve` on loopback, for the tests and the benchmark."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

COMMAND = [sys.executable, "-m", "regionmatch"]


def eventually(condition, seconds=300):
    """The first true value of `condition()`. The wait is long enough to compile every kernel."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


@contextmanager
def serving(store, *flags, token="", until=("ok", "empty")):
    """A client, with the server's `process`, `url` and `log()`. The server must end cleanly."""
    with tempfile.TemporaryDirectory() as folder, open(log := Path(folder, "log"), "wb") as errors:
        arguments = [*COMMAND, "serve", "--store", str(store), "--port", "0", *flags]
        process = subprocess.Popen(arguments, stderr=errors, env=os.environ | {"REGIONMATCH_TOKEN": token})

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(r"http://127\.0\.0\.1:\d+(?=/)", log.read_text())

        try:
            with httpx.Client(base_url=(url := eventually(address)[0]), timeout=300, trust_env=False) as client:
                client.process, client.url, client.log = process, url, log.read_text
                eventually(lambda: (status := client.get("/healthz").json()["status"]) != "starting" or status in until)
                assert client.get("/healthz").json()["status"] in until, log.read_text()
                yield client
        finally:
            process.terminate()
            process.wait()
        assert process.returncode == 0, log.read_text()
        assert "Traceback" not in log.read_text(), log.read_text()
