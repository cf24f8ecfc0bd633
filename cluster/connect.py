"""Getting a Dask client: one for a scheduler's address, or one for a cluster inside this process."""

import os
import ssl
import sys
import threading
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from importlib import metadata
from typing import Any

from regionmatch.cluster.quiet import quiet_loop

# isort: split
import dask.config
import distributed.utils
from distributed import Client, Scheduler, Security, SpecCluster, Worker
from distributed.comm.inproc import global_manager
from distributed.core import rpc

from regionmatch.index.errors import ClusterError
from regionmatch.index.runtime import number_setting

PARTING_SECONDS = 3.0
"""How long a finished job waits for the scheduler while it cleans up."""

_FORGETFUL = {"distributed.admin.low-level-log-length": 0}  # Otherwise a connection keeps 1,000 tasks in memory.
_LOCAL = {
    # Local workers only wait for kernels and child processes, so Dask's monitoring would waste processor time.
    "worker.profile.enabled": False,
    "admin.tick.interval": "1s",
    "admin.tick.limit": "1h",
    "admin.system-monitor.interval": "2s",
    "admin.system-monitor.gil.enabled": False,
    "scheduler.worker-ttl": None,
    "scheduler.active-memory-manager.start": False,
    # Override any of the user's Dask settings that could stop this cluster, change it, or expose it.
    "scheduler.contact-address": None,
    "scheduler.idle-timeout": None,
    "scheduler.blocked-handlers": [],
    "scheduler.preload": [],
    "scheduler.dashboard.tls.cert": None,
    "scheduler.dashboard.bokeh-application.allow_websocket_origin": [],
    "scheduler.http.routes": [],
    "worker.blocked-handlers": ["benchmark_disk", "benchmark_memory", "benchmark_network"],  # /hardware runs these.
    "worker.http.routes": [],
    "worker.lifetime.duration": None,
    "worker.preload": [],
    "client.preload": [],
}
_PAGES = {"scheduler.http.routes": ["distributed.http.scheduler.info", "distributed.http.statics"]}  # Read-only.

_starting = threading.Lock()  # Dask's settings and the warnings filter belong to the whole process.


def _after_fork() -> None:
    """A fork has none of its parent's threads, so Dask's one thread for unpacking tasks would never take any."""
    global _starting
    _starting = threading.Lock()
    distributed.utils._offload_executor = ThreadPoolExecutor(1, "Dask-Offload")


os.register_at_fork(after_in_child=_after_fork)


def wait_seconds() -> float:
    """How long a job waits for a scheduler to answer, or for a worker to come, before it gives up."""
    return number_setting("WAIT", 60, "seconds", 0.1)


async def _stop_serving(servers: list[Any]) -> None:
    for server in servers:
        server.http_server.stop()


@contextmanager
def local_client(workers: int, dashboard: bool) -> Iterator[Any]:
    """A cluster inside this process. No script needs a `__main__` guard.

    Its scheduler and workers talk through memory, so there is no port on which another program could submit a task.
    Dask always opens HTTP ports. They are on loopback, and all but the dashboard's are closed at once.
    """
    # This address only names in-memory connections. Dask has no setting for it, and its own look-up can take seconds.
    global_manager._ip = global_manager._ip or "127.0.0.1"
    security = Security(require_encryption=False, tls_ca_file=None)
    shared = {"protocol": "inproc://", "security": security, "dashboard_address": "127.0.0.1:0"}
    worker = {"cls": Worker, "options": shared | {"nthreads": 1, "memory_limit": 0}}
    settings = {f"distributed.{name}": value for name, value in (_LOCAL | (_PAGES if dashboard else {})).items()}
    with quiet_loop() as loop, ExitStack() as stack:
        with _starting, dask.config.set(settings | _FORGETFUL), warnings.catch_warnings(action="ignore"):
            try:
                cluster = SpecCluster(
                    scheduler={"cls": Scheduler, "options": shared | {"dashboard": dashboard}},
                    workers=dict.fromkeys(range(workers), worker),
                    security=security,
                    loop=loop,
                )
            except (OSError, RuntimeError) as error:
                raise ClusterError(f"cannot start local workers: {error.__cause__ or error}") from error
            stack.enter_context(cluster)
            servers = [cluster.scheduler, *cluster.workers.values()]
            cluster.sync(_stop_serving, servers[dashboard:])
            for server in servers:  # Dask would leave its temporary folders there.
                with suppress(ValueError):
                    sys.path.remove(server.local_directory)
            client = Client(cluster, set_as_default=False)
            stack.callback(client.close)
        yield client


def dashboard_link(client: Any, local: bool) -> str | None:
    if local:
        return f"http://localhost:{client.cluster.scheduler.http_server.port}/status"
    with suppress(KeyError):
        return client.dashboard_link
    return None


class _Joining(Client):
    def start(self, **options: Any) -> None:
        """Limit the whole handshake. Dask limits only the connecting, and would wait for ever on a silent peer."""
        try:
            super().start(callback_timeout=options["timeout"] + 1, **options)
        except BaseException:
            self.close(PARTING_SECONDS)
            raise


def _why_not(address: str, error: BaseException) -> str:
    """Say why a client could not join a scheduler, and what to do about it."""
    cause = error
    while cause.__cause__ and not isinstance(cause, ssl.SSLError):
        cause = cause.__cause__
    if isinstance(error, TypeError) and "ssl_context" in str(error):
        return (
            "there is no certificate; set distributed.comm.tls.ca-file, client.cert and client.key in Dask's settings"
        )
    if isinstance(error, FileNotFoundError | PermissionError):
        return f"a file that Dask's distributed.comm.tls settings name cannot be read: {error.strerror}"
    if isinstance(cause, ssl.SSLError):
        return f"TLS failed ({cause.reason or 'no usable certificate'}); check Dask's distributed.comm.tls settings"
    if isinstance(error, OSError):
        needs = "trusts this certificate" if address.startswith("tls://") else "needs no TLS, or else use tls://"
        return f"it did not answer, or hung up; check that it runs there and {needs}"
    return f"{' '.join(str(error).split())}; give an address such as tls://HOST:8786"


def require_same_dask(version: str, other: str) -> None:
    """Dask's messages change between versions, so a cluster of two fails in ways that do not name the cause."""
    if version != (own := metadata.version("distributed")):
        raise ClusterError(f"{other} has Dask {version}, and this job has {own}; install one version everywhere")


def dask_version(versions: dict[str, Any]) -> str:
    return str(versions["packages"]["distributed"])


async def _ask_version(address: str, seconds: float) -> str:
    """A scheduler's version of Dask, by a request that needs no client and that every version answers."""
    async with rpc(address, connection_args=Security().get_connection_args("client"), timeout=seconds) as scheduler:
        return dask_version(await scheduler.versions())


@contextmanager
def remote_client(address: str) -> Iterator[Any]:
    """A client of a running scheduler, with TLS as Dask's own settings have it."""
    seconds = wait_seconds()
    with quiet_loop() as loop:
        try:
            # Dask would warn with a table of versions; ours is checked later.
            with _starting, dask.config.set(_FORGETFUL), warnings.catch_warnings(action="ignore"):
                client = _Joining(address, timeout=seconds, set_as_default=False, loop=loop)
        except Exception as error:  # A scheduler of another version can cause any.
            version, brief = metadata.version("distributed"), min(seconds, PARTING_SECONDS)
            with suppress(Exception):
                version = distributed.utils.sync(loop, _ask_version, address, brief, callback_timeout=brief)
            require_same_dask(version, f"the scheduler at {address}")
            raise ClusterError(f"cannot join the scheduler at {address}: {_why_not(address, error)}") from error
        try:
            yield client
        finally:
            with suppress(OSError):
                client.close(PARTING_SECONDS)
