"""Checking that a worker can do a job before its first task, even if it joins in the middle of the job."""

import pickle
import socket
import time
import uuid
from collections.abc import Callable
from functools import lru_cache, partial
from importlib import metadata
from typing import Any

import cloudpickle

from regionmatch.cluster.connect import dask_version, require_same_dask, wait_seconds
from regionmatch.index.errors import ClusterError, Error
from regionmatch.index.version import __version__

Checks = list[Callable[[], None]]
"""Functions that raise an `Error` on a worker that cannot reach the job's store or sources."""


def _require_dask(version: str) -> None:
    if (own := metadata.version("distributed")) != version:
        raise ClusterError(f"it has Dask {own}, and the job has {version}; install one version everywhere")


def dask_check() -> Callable[[], None]:
    """The check that a worker has this process's version of Dask."""
    return partial(_require_dask, metadata.version("distributed"))


def first_fault(pickled: bytes) -> str:
    try:
        for check in pickle.loads(pickled):
            check()
    except Error as error:
        return f"cannot do this job: {error}"
    return ""


@lru_cache(64)
def _pass(job: str, checks: bytes) -> None:
    """Run a job's checks, until they have passed once in this process."""
    if fault := first_fault(checks):
        raise ClusterError(f"the worker on {socket.gethostname()} {fault}")


def perform(version: str, job: str, checks: bytes, call: bytes) -> Any:
    """Run a task on a worker. An `Error` is returned, not raised, so that the worker logs no traceback.

    Other versions of regionmatch call this too, so its name and its arguments must stay.
    """
    try:
        if version != __version__:
            raise ClusterError(
                f"the worker on {socket.gethostname()} has regionmatch {__version__}, not {version}; "
                "install the same version everywhere"
            )
        _pass(job, checks)
        return pickle.loads(call)()
    except Error as error:
        return error


class _Performed(tuple[str, str, bytes, bytes]):
    def __reduce__(self) -> tuple[Any, ...]:
        return perform, tuple(self)


def sealed(job: str, checks: Checks, call: Callable[[], Any]) -> bytes:
    """Pack a task as bytes, which run it when unpickled. The scheduler only passes them on, so needs no regionmatch."""
    return pickle.dumps(_Performed((__version__, job, cloudpickle.dumps(checks), cloudpickle.dumps(call))))


def unsealed(result: Any, worker: str = "a worker") -> Any:
    """Return the result of a sealed task, or raise it if it is an exception."""
    if isinstance(result, ImportError):
        lacks = "has no regionmatch" if result.name == "regionmatch" else f"cannot load the job ({result})"
        raise ClusterError(f"{worker} {lacks}; install regionmatch {__version__} there") from result
    if isinstance(result, BaseException):
        raise result
    return result


def _threads(client: Any, stalled: bool, seconds: float) -> tuple[dict[str, int], list[str]]:
    """The threads of each worker that can work, and the workers that are paused with no task running."""
    if not stalled:  # This answer is far smaller, but counts paused workers too.
        return client.nthreads(callback_timeout=seconds), []
    workers = client.sync(client.scheduler.identity, callback_timeout=seconds)["workers"]
    threads = {
        address: it["nthreads"]
        for address, it in workers.items()
        if it["status"] != "paused" or it["metrics"].get("task_counts", {}).get("executing")
    }
    return threads, [address for address in workers if address not in threads]


def require_worker(client: Any, stalled: bool) -> tuple[dict[str, int], list[str]]:
    """Wait for a worker, and return what `_threads` does. Only a `stalled` job looks for paused workers."""
    seconds, started, demand = wait_seconds(), time.monotonic(), None
    while True:
        threads, paused = _threads(client, stalled, seconds)
        if threads:
            return threads, paused
        if time.monotonic() - started > seconds:
            raise ClusterError(
                f"every worker of {client.scheduler.address} has been paused for {seconds:g} s, for lack of memory; "
                "start them with a larger Dask memory limit, such as 4GiB"
                if paused
                else f"no worker joined {client.scheduler.address} within {seconds:g} s; "
                "start one, or set REGIONMATCH_WAIT to wait longer"
            )
        # A cluster that scales by itself starts a worker only for a task.
        demand = demand or client.submit(bool, key=f"wake-{uuid.uuid4().hex}")
        time.sleep(0.1)


def require_scheduler(client: Any) -> None:
    versions = client.sync(client.scheduler.versions, callback_timeout=wait_seconds())
    require_same_dask(dask_version(versions), f"the scheduler at {client.scheduler.address}")


def preflight(client: Any, checks: Checks, job: str = "") -> None:
    """Ask the workers that are there now, so that a job is refused before any of it is done."""
    try:
        task = sealed(job or uuid.uuid4().hex, checks, bool)
        answers = client.run(pickle.loads, task, on_error="return", callback_timeout=wait_seconds())
    except TimeoutError:
        return  # One is slow or has gone. Each is asked again with its first task.
    for worker, answer in answers.items():
        if not isinstance(answer, OSError):  # A worker that is leaving will take no task.
            unsealed(answer, f"the worker at {worker}")
