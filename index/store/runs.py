"""Run records: what each job did or is doing. A live run's record is also its lease on the store's files."""

import json
import os
import secrets
import socket
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from regionmatch.index.errors import DamageError, Error, StoreError
from regionmatch.index.store.checksums import seal, unseal
from regionmatch.index.store.store import Store

HEARTBEAT_SECONDS = 1.0
LEASE_SECONDS = 600.0
"""A record that is older than this protects nothing. A run gives up on publishing after half as long a silence."""
SILENT_SECONDS = 60.0
"""A run that has written nothing for this long is shown as dead."""

Record = dict[str, Any]
_FIELDS: tuple[str, ...] = ("id", "job", "state", "host", "machine", "pid", "started", "updated", "finished", "seconds")
_FIELDS += ("base", "published", "progress", "stages", "result", "error")


def timestamp(seconds: float | None = None) -> str:
    return datetime.fromtimestamp(seconds or time.time(), UTC).isoformat(timespec="milliseconds")


def _machine() -> str:
    """What two processes share when one can look the other up by its id."""
    with suppress(OSError):
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname()


class Run:
    """A job's record, written again and again by a thread until the job ends.

    Its fields: id, job, state (running, done or failed), host, pid, started, updated, finished, seconds, progress,
    stages (the seconds of each), result, error, `base`, the oldest version that the run may still be reading, and
    `published`, the one it made.
    """

    def __init__(self, store: Store, job: str) -> None:
        self.id = f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{secrets.token_hex(3)}-{job}"
        self.name = f"runs/{self.id}.json"
        self.record: Record = dict.fromkeys(_FIELDS)
        self.record |= {"id": self.id, "job": job, "state": "running", "host": socket.gethostname()}
        self.record |= {"machine": _machine(), "pid": os.getpid(), "started": timestamp(), "stages": {}}
        self._store, self._started = store, time.time()
        self._renewed, self._lapsed = 0.0, False
        self._lock, self._stop = threading.RLock(), threading.Event()

    @property
    def begun(self) -> bool:
        return self._renewed > 0

    @property
    def seconds(self) -> float:
        return round(time.time() - self._started, 3)

    def begin(self) -> None:
        """Take the lease. Read the manifest only after this."""
        self.record["base"] = self._store.version()
        self.save()
        threading.Thread(target=self._beat, name="regionmatch-lease", daemon=True).start()

    def _beat(self) -> None:
        while not self._stop.wait(HEARTBEAT_SECONDS):
            with self._lock, suppress(StoreError):  # `renew` tells the run if the store stays away for too long.
                if not self._stop.is_set():
                    self.save()

    def save(self) -> None:
        with self._lock:
            now = time.time()  # The wall clock, since the monotonic one stops while a machine sleeps.
            self.record |= {"updated": timestamp(now), "seconds": self.seconds}
            self._store.files.replace(self.name, seal(self.record))
            self._lapsed |= self.begun and time.time() - self._renewed > LEASE_SECONDS / 2
            self._renewed = now

    def renew(self) -> None:
        """Make sure, just before publishing, that the lease has held from the start."""
        self.save()
        if self._lapsed:
            raise StoreError(
                "the run was silent for so long that it lost its lease, and published nothing; run it again"
            )

    def end(self, error: BaseException | None = None) -> None:
        self._stop.set()
        if self.begun:
            reason = error and _reason(error)
            self.record |= {"state": "failed" if error else "done", "finished": timestamp(), "error": reason}
            with suppress(StoreError):  # The job's own outcome stands, whatever becomes of its record.
                self.save()


def _reason(error: BaseException) -> str:
    if not isinstance(error, Exception):
        return "it was interrupted"
    return str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"


def _has_died(record: Record) -> bool:
    if time.time() - datetime.fromisoformat(record["updated"]).timestamp() > SILENT_SECONDS:
        return True
    if record["machine"] != _machine():
        return False
    import psutil

    try:
        return psutil.Process(record["pid"]).status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return not psutil.pid_exists(record["pid"])


def read_record(store: Store, run: str) -> Record | None:
    """A run's record as it was written, or None if it is gone or spoilt: records are only a log."""
    with suppress(DamageError, ValueError, KeyError, TypeError):
        written = {"published": None} | json.loads(store.files.read(f"runs/{run}.json"))
        datetime.fromisoformat(written["updated"])
        return {name: written[name] for name in _FIELDS}
    return None


def run_ids(store: Store, job: str | None = None) -> list[str]:
    """The runs of one job or of all, the newest first."""
    ending = f"-{job}.json" if job else ".json"
    names = [name for name in store.files.names("runs") if name.endswith(ending) and not name.startswith(".")]
    return sorted((name.removesuffix(".json") for name in names), reverse=True)


def read_run(store: Store, run: str) -> Record | None:
    """A run's record, in the state `dead` if the run stopped without saying so."""
    record = read_record(store, run)
    if record and record["state"] == "running" and _has_died(record):
        record = read_record(store, run)  # It may have ended properly just now.
        if record and record["state"] == "running":
            record["state"] = "dead"
    return record


def read_runs(store: Store, job: str | None = None, limit: int | None = None) -> list[Record]:
    """The records of one job or of all, the newest first."""
    return [record for run in run_ids(store, job)[:limit] if (record := read_run(store, run))]


def witnessed_version(store: Store) -> int:
    """The newest version that the last few runs of each job saw or made. It tells when a manifest has gone missing."""
    runs, versions = run_ids(store), [0]
    for job in {run.rpartition("-")[2] for run in runs}:
        for name in [f"runs/{run}.json" for run in runs if run.endswith(f"-{job}")][:5]:
            with suppress(DamageError):
                record = unseal(name, store.files.read(name))
                versions.append(record["published"] or record["base"])
    return max(versions)
