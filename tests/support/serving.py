"""A real `regionmatch serve` on loopback, for the tests and the benchmark."""

import os
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support.hosts import until

COMMAND = [sys.executable, "-m", "regionmatch"]


@contextmanager
def serving(store, *flags, token="", states=("ok", "empty")):
    """A client, with the server's `process`, `url` and `log()`. The server must end cleanly."""
    with tempfile.TemporaryDirectory() as folder, open(log := Path(folder, "log"), "wb") as errors:
        arguments = [*COMMAND, "serve", "--store", str(store), "--port", "0", *flags]
        process = subprocess.Popen(arguments, stderr=errors, env=os.environ | {"REGIONMATCH_TOKEN": token})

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
