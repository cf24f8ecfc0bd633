"""Real Dask processes on loopback, and what tests compare."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from tests.support.minio import closed_port

ROOT = Path(__file__).parents[2]
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
HTTP = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def pause_worker(holding=1):
    """From inside a task, pause its worker as a lack of memory does, once the worker holds so many tasks."""
    from distributed import Status, get_worker

    worker = get_worker()
    until(lambda: len(worker.state.tasks) >= holding)
    worker.loop.add_callback(setattr, worker, "status", Status.paused)
    until(lambda: worker.status == Status.paused)


def free_port():
    with closed_port() as port:
        return port


def listening(pid):
    """The (address, port) of each TCP socket on which a process or its descendants listen."""
    found, parent = set(), psutil.Process(pid)
    for process in [parent, *parent.children(recursive=True)]:
        with suppress(psutil.Error):
            found |= {tuple(it.laddr) for it in process.net_connections("tcp") if it.status == psutil.CONN_LISTEN}
    return found


def tls_settings(folder):
    """The variable that gives Dask the deployment's settings, with the certificate in `folder`."""
    settings = folder / "dask.yaml"
    settings.write_text((ROOT / "deploy/dask.yaml").read_text().replace("/etc/regionmatch/tls", str(folder)))
    return {"DASK_CONFIG": str(settings)}


class Process(subprocess.Popen):
    """A command in a process group of its own, all of which ends with the `with`."""

    def __init__(self, command, variables=(), **options):
        self._logs = [tempfile.TemporaryFile("a+b") for _ in range(2)]  # noqa: SIM115
        variables = os.environ | {"PATH": PATH, "PYTHONPATH": str(ROOT), "OPENBLAS_NUM_THREADS": "1"} | dict(variables)
        options = {"stdin": subprocess.DEVNULL, "stdout": self._logs[0], "stderr": self._logs[1]} | options
        super().__init__(list(map(str, command)), env=variables, start_new_session=True, **options)

    def _read(self, stream):
        return os.pread(self._logs[stream].fileno(), 1 << 24, 0).decode()

    out = property(lambda self: self._read(0))
    log = property(lambda self: self._read(1))

    def says(self, text):
        until(lambda: self.poll() is not None or text in self.log)
        assert text in self.log, self.log
        return self

    def ends(self, status=0):
        assert self.wait(240) == status, self.log
        return self

    def complaint(self, status=1):
        """The one line with which the command fails."""
        [line] = [line for line in self.ends(status).log.splitlines() if not line.endswith(" left")]
        return line

    def die(self):
        """As if the machine had lost its power."""
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)

    def __exit__(self, *error):
        self.die()
        super().__exit__(*error)
        for log in self._logs:
            log.close()


class Hosts(ExitStack):
    def start(self, *command, variables=(), **options):
        return self.enter_context(Process(command, variables, **options))

    def scheduler(self, protocol="tcp", variables=()):
        address = f"{protocol}://127.0.0.1:{free_port()}"
        process = self.start("dask", "scheduler", "--host", address, *HTTP, variables=variables)
        process.address = address
        return process.says("Scheduler at")

    def worker(self, scheduler, setup="pass", variables=(), before=(), options=()):
        """Start a worker that first runs the code `setup`. It may not have joined yet."""
        dask = sys.executable, "-c", f"{setup}; from dask.__main__ import main; main()"
        options = ["--nthreads", 1, "--no-nanny", "--host", "127.0.0.1", *HTTP, *options]
        return self.start(*before, *dask, "worker", scheduler.address, *options, variables=variables)
