"""Run records: what each job did or is doing. A live run's record is also its lease on the store's files."""

import json
import os
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from regionmatch.index.errors import DamageError, Error, StoreError
from regionmatch.index.redaction import redact_all
from regionmatch.index.sources import is_s3
from regionmatch.index.store.checksums import seal, unseal
from regionmatch.index.store.store import Store

HEARTBEAT_SECONDS = 1.0
S3_HEARTBEAT_SECONDS = 15.0
"""On S3 each write costs money and may be kept as a version, so the pause between writes doubles up to this."""
LEASE_SECONDS = 600.0
"""A record that is older than this protects no files. A run that was ever silent for half of it does not publish."""
SILENT_SECONDS = 60.0
"""A run that has written nothing for this long is shown as dead."""
_SKEW_SECONDS = 2.0  # A smaller difference from the store's clock cannot be measured.
_ID_TIME = "%Y%m%dT%H%M%S%f"

Record = dict[str, Any]
_FIELDS: tuple[str, ...] = ("id", "job", "state", "host", "machine", "pid", "started", "updated", "finished", "seconds")
_FIELDS += ("base", "published", "progress", "stages", "result", "error")


def timestamp(seconds: float | None = None) -> str:
    return datetime.fromtimestamp(seconds or time.time(), UTC).isoformat(timespec="milliseconds")


def _machine() -> str:
    """Text that is equal in two processes only if they see the same process ids."""
    with suppress(OSError):
        return f"{socket.gethostname()} {os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname()


def _now(store: Store) -> float:
    """The time by the store's clock, on which all its readers and writers can agree."""
    theirs, ours = store.files.now(), time.time()
    return ours if abs(theirs - ours) < _SKEW_SECONDS else theirs


def _stopwatch() -> Callable[[], float]:
    """Count seconds from now. The wall clock may be set back, and the monotonic one stops while a machine sleeps."""
    wall, steady = time.time(), time.monotonic()
    return lambda: max(time.time() - wall, time.monotonic() - steady)


class Run:
    """A job's record, written again and again by a thread until the job ends.

    Its fields: id, job, state (running, done or failed), host, pid, started, updated, finished, seconds, progress,
    stages (the seconds of each), result, error, `base`, the oldest version that the run may still be reading, and
    `published`, the one it made. Its times go by the store's clock.
    """

    def __init__(self, store: Store, job: str) -> None:
        self.record: Record = dict.fromkeys(_FIELDS)
        self.record |= {"job": job, "state": "running", "host": socket.gethostname()}
        self.record |= {"machine": _machine(), "pid": os.getpid(), "stages": {}}
        self._store, self._remote = store, is_s3(store.location)
        self._age, self._silence = _stopwatch(), _stopwatch()
        self.begun = self._lapsed = False
        self._lock, self._stop = threading.RLock(), threading.Event()

    @cached_property
    def id(self) -> str:
        """It begins with the time, or with a later one if needed to sort after every run that the store has."""
        earlier: list[str] = []
        with suppress(StoreError):
            earlier = run_ids(self._store)
        moment = datetime.fromtimestamp(_now(self._store), UTC).replace(tzinfo=None)
        for run in earlier:
            with suppress(ValueError, OverflowError):
                moment = max(moment, datetime.strptime(run.partition("-")[0], _ID_TIME) + timedelta(microseconds=1))
                break
        return f"{moment:{_ID_TIME}}-{secrets.token_hex(3)}-{self.record['job']}"

    @property
    def name(self) -> str:
        return f"runs/{self.id}.json"

    @property
    def seconds(self) -> float:
        return round(self._age(), 3)

    def begin(self) -> None:
        """Take the lease. Read the manifest only after this."""
        self.record["base"] = self._store.version()
        self.save()
        threading.Thread(target=self._beat, name="regionmatch-lease", daemon=True).start()

    def _beat(self) -> None:
        pause, longest = HEARTBEAT_SECONDS, S3_HEARTBEAT_SECONDS if self._remote else HEARTBEAT_SECONDS
        while not self._stop.wait(pause := min(2 * pause, longest)):
            with self._lock, suppress(StoreError):  # `renew` tells the run if the store stays away for too long.
                if not self._stop.is_set():
                    self.save()

    def save(self) -> None:
        with self._lock:
            self.record["id"], silence = self.id, _stopwatch()
            now, seconds = _now(self._store), self.seconds
            self.record |= {"started": self.record["started"] or timestamp(now - seconds), "seconds": seconds}
            self.record["updated"] = timestamp(now)
            self.record["finished"] = None if self.record["state"] == "running" else timestamp(now)
            self._store.files.replace(self.name, seal(redact_all(self.record)))
            self._lapsed |= self.begun and self._silence() > LEASE_SECONDS / 2
            self.begun, self._silence = True, silence

    def renew(self) -> None:
        """Make sure, just before publishing, that the lease has held from the start."""
        if not self._remote or self._silence() > S3_HEARTBEAT_SECONDS:
            self.save()
        if self._lapsed:
            raise StoreError(
                "the run was silent for so long that it lost its lease, and published nothing; run it again"
            )

    def end(self, error: BaseException | None = None) -> None:
        self._stop.set()
        if self.begun:
            self.record |= {"state": "failed" if error else "done", "error": error and _reason(error)}
            with suppress(StoreError):  # A record that cannot be written does not change the job's outcome.
                self.save()


def _reason(error: BaseException) -> str:
    if not isinstance(error, Exception):
        return "it was interrupted"
    return str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"


def _has_died(store: Store, record: Record) -> bool:
    if _now(store) - datetime.fromisoformat(record["updated"]).timestamp() > SILENT_SECONDS:
        return True
    if record["machine"] != _machine():
        return False
    import psutil

    try:
        return psutil.Process(record["pid"]).status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return not psutil.pid_exists(record["pid"])


def read_record(store: Store, run: str) -> Record | None:
    """A run's record as it was written, or None if it is gone or damaged."""
    with suppress(DamageError, ValueError, KeyError, TypeError):
        written = {"published": None} | json.loads(store.files.read(f"runs/{run}.json"))
        datetime.fromisoformat(written["updated"])
        return redact_all({name: written[name] for name in _FIELDS})  # Format 1 could record secrets.
    return None


def run_ids(store: Store, job: str | None = None) -> list[str]:
    """The runs of one job or of all, the newest first."""
    ending = f"-{job}.json" if job else ".json"
    names = [name for name in store.files.names("runs") if name.endswith(ending) and not name.startswith(".")]
    return sorted((name.removesuffix(".json") for name in names), reverse=True)


def read_run(store: Store, run: str) -> Record | None:
    """A run's record, in the state `dead` if the run stopped without saying so."""
    record = read_record(store, run)
    if record and record["state"] == "running" and _has_died(store, record):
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
