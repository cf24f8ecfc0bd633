"""Getting a Dask client: the user's own, one for a scheduler's address, or a local cluster."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask.config
from distributed import Client, Scheduler, Security, SpecCluster, Worker

from regionmatch.index.errors import ClusterError

_LOOPBACK = "127.0.0.1:0"

# These workers wait on kernels and on child processes. Dask's own watch over the process would only take their time.
_QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.limit": "1h",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.scheduler.worker-ttl": None,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.worker.http.routes": ["distributed.http.health"],
}
_NO_PAGES = {"distributed.scheduler.http.routes": ["distributed.http.health"]}


def wait_seconds() -> float:
    """How long a job waits for a scheduler, and then for a worker, before it gives up."""
    try:
        return float(os.environ.get("REGIONMATCH_WAIT") or 60)
    except ValueError:
        raise ClusterError("REGIONMATCH_WAIT must be a number of seconds") from None


@contextmanager
def local_client(workers: int, dashboard: bool) -> Iterator[Any]:
    """A cluster inside this process.

    Its scheduler and workers talk through memory, so there is no port on which another program could submit a task.
    Dask always serves HTTP; that is on loopback, and takes no task. No script needs a `__main__` guard.
    """
    with ExitStack() as stack:
        with dask.config.set(_QUIET if dashboard else _QUIET | _NO_PAGES), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            shared: dict[str, Any] = {"protocol": "inproc://", "security": Security(require_encryption=False)}
            shared |= {"dashboard_address": _LOOPBACK}
            worker = {"cls": Worker, "options": shared | {"nthreads": 1, "memory_limit": 0}}
            cluster = SpecCluster(
                scheduler={"cls": Scheduler, "options": shared | {"dashboard": dashboard}},
                workers=dict.fromkeys(range(workers), worker),
                security=shared["security"],
                silence_logs=logging.CRITICAL,
            )
            stack.enter_context(cluster)
            for started in cluster.workers.values():
                started.http_server.stop()
            client = Client(cluster, set_as_default=False)
            stack.callback(client.close)
        yield client


@contextmanager
def remote_client(address: str) -> Iterator[Any]:
    """A client of a running scheduler, with TLS as Dask's own settings have it."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Dask's table of versions; the preflight checks the one that matters.
            client = Client(address, timeout=wait_seconds(), set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise ClusterError(f"cannot join the scheduler at {address}: {cause}; check its address and TLS") from error
    try:
        yield client
    finally:
        client.close()
