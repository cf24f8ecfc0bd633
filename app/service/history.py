"""The store's run records, read for the dashboard and the metrics."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from regionmatch.index.errors import Error, StoreError
from regionmatch.index.store import LEASE_SECONDS, Record, Store, read_run, run_ids

SHOWN = 30
_FRESH_SECONDS = 0.25
_PATIENCE_SECONDS = 2.0
_STUCK_SECONDS = 15.0


def seconds_of(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


class Runs(NamedTuple):
    """What the records say. Lists have the newest first, and the mappings hold the last such run of each job.

    recent:  None until the records have been read.
    damaged: how many damaged files the last `verify` to finish its check found and left; None if there was none.
    current: False while the records cannot be read. The other fields are then as they last were.
    """

    recent: list[Record] | None
    evaluations: list[Record]
    begun: dict[str, Record]
    ended: dict[str, Record]
    done: dict[str, Record]
    damaged: int | None = None
    current: bool = False
    problem: str = ""


def _damage_in(record: Record) -> int | None:
    """How many damaged files a `verify` left. None for another job, or a check that did not finish."""
    if record["job"] != "verify" or not (result := record["result"]):
        return None
    return 0 if result["ok"] else int(result["damaged"])


class History:
    """Reads when asked, at most a few times a second however many ask, and reads a finished run's record only once."""

    def __init__(self, store: Callable[[], Store]) -> None:
        self._store = store  # A link on the store's path may be repointed, so it is asked for each time.
        self._final: dict[str, Record | None] = {}
        self._runs, self._read_at = Runs(None, [], {}, {}, {}), 0.0
        self._asked_at = 0.0
        self._reading: asyncio.Future[None] | None = None

    async def runs(self) -> Runs:
        """The records as they are now, or as they last were if the store is slow."""
        if (self._reading is None or self._reading.done()) and time.monotonic() - self._read_at > _FRESH_SECONDS:
            self._asked_at = time.monotonic()
            self._reading = asyncio.get_running_loop().run_in_executor(None, self._refresh)
        if self._reading and not self._reading.done():
            await asyncio.wait([self._reading], timeout=_PATIENCE_SECONDS)
            if not self._reading.done() and time.monotonic() - self._asked_at > _STUCK_SECONDS:
                return self._runs._replace(current=False)
        return self._runs

    def _refresh(self) -> None:
        try:
            self._runs = self._read()
        except Error as error:
            self._runs = self._runs._replace(current=False, problem=str(error))
        self._read_at = time.monotonic()

    def _record(self, store: Store, run: str) -> tuple[Record | None, bool]:
        """A run's record, and whether it will stay as it is. A silent run may wake for as long as its lease lasts."""
        if (record := read_run(store, run)) is None:
            return None, False
        if record["state"] == "done" and _damage_in(record):  # As older releases wrote it.
            record |= {"state": "failed"}
        lapsed = store.files.now() - seconds_of(record["updated"]) > LEASE_SECONDS
        return record, record["state"] in ("done", "failed") or (lapsed and record["state"] == "dead")

    def _read(self) -> Runs:
        ids = run_ids(store := self._store())
        if not ids and self._runs.recent and not store.exists():
            raise StoreError(f"the store at {store.location} is gone; mount it, or index again")
        self._final = {run: self._final[run] for run in ids if run in self._final}
        known = dict(self._final)

        def records(runs: Iterable[str], *states: str) -> Iterator[Record]:
            for run in runs:
                if run not in known:
                    known[run], final = self._record(store, run)
                    self._final |= {run: known[run]} if final else {}
                if (record := known[run]) and (not states or record["state"] in states):
                    yield record

        jobs: dict[str, list[str]] = {}
        for run in ids:
            jobs.setdefault(run.rpartition("-")[2], []).append(run)

        def last(*states: str) -> dict[str, Record]:
            return {job: record for job, runs in jobs.items() if (record := next(records(runs, *states), None))}

        begun = last()
        # A long run stays in view, however many short ones have begun since.
        older = (record for run in ids[SHOWN:] if (record := known.get(run)) and record["state"] == "running")
        recent = [*records(ids[:SHOWN]), *older]
        evaluations = list(islice(records(jobs.get("evaluate", []), "done"), SHOWN))
        checks = map(_damage_in, records(jobs.get("verify", [])))
        damaged = next((count for count in checks if count is not None), None)
        return Runs(recent, evaluations, begun, last("done", "failed", "dead"), last("done"), damaged, current=True)
