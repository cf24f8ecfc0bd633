"""Checks that a cluster's workers can do a job, before any of it is sent."""

import pickle
from collections.abc import Callable
from typing import Any

from regionmatch.cluster.connect import wait_seconds
from regionmatch.index.errors import ClusterError, Error
from regionmatch.index.version import __version__


def require_worker(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=wait_seconds())
    except TimeoutError:
        raise ClusterError(
            f"no worker joined {client.scheduler.address} within {wait_seconds():g} s; "
            "start one, or set REGIONMATCH_WAIT to wait longer"
        ) from None


def preflight(client: Any, checks: list[Callable[[], None]]) -> None:
    """Have each worker confirm its version, and run checks that raise an `Error` if it cannot see what it needs."""

    def inspect(expected: str, pickled: bytes) -> str:  # Nested, so that it travels whole to a worker without us.
        try:
            from regionmatch.index.version import __version__ as installed
        except ImportError:
            return f"has no regionmatch; install {expected} there"
        if installed != expected:
            return f"has regionmatch {installed}, not {expected}; install the same version everywhere"
        from regionmatch.cluster.preflight import first_fault

        return first_fault(pickled)

    require_worker(client)
    for worker, fault in client.run(inspect, __version__, pickle.dumps(checks), on_error="return").items():
        if fault and not isinstance(fault, OSError):  # A worker that is leaving will take no task.
            raise ClusterError(f"worker {worker} {fault}")


def first_fault(pickled: bytes) -> str:
    try:
        for check in pickle.loads(pickled):
            check()
    except Error as error:
        return f"cannot do this job: {error}"
    return ""
