"""The store's run records, read for the dashboard and the metrics."""

import asyncio
import time
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from regionmatch.index.errors import Error
from regionmatch.index.store import LEASE_SECONDS, Record, Store, read_run, run_ids

SHOWN = 30
_FRESH_SECONDS = 0.25
_PATIENCE_SECONDS = 2.0


def seconds_of(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()


class Runs(NamedTuple):
    """What the records say. Lists have the newest first, and the mappings hold the last such run of each job."""

    recent: list[Record]
    evaluations: list[Record]
    begun: dict[str, Record]
    ended: dict[str, Record]
    done: dict[str, Record]
    problem: str = ""


class History:
    """Reads when asked, at most a few times a second however many ask, and reads a finished run's record only once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._final: dict[str, Record | None] = {}
        self._runs, self._read_at = Runs([], [], {}, {}, {}), 0.0
        self._reading: asyncio.Future[None] | None = None

    async def runs(self) -> Runs:
        """The records as they are now, or as they last were if the store is slow."""
        if (self._reading is None or self._reading.done()) and time.monotonic() - self._read_at > _FRESH_SECONDS:
            self._reading = asyncio.get_running_loop().run_in_executor(None, self._refresh)
        if self._reading and not self._reading.done():
            await asyncio.wait([self._reading], timeout=_PATIENCE_SECONDS)
        return self._runs

    def _refresh(self) -> None:
        try:
            self._runs = self._read()
        except Error as error:
            self._runs = self._runs._replace(problem=str(error))
        self._read_at = time.monotonic()

    def _record(self, run: str) -> tuple[Record | None, bool]:
        """A run's record, and whether it will stay as it is. A silent run may wake for as long as its lease lasts."""
        if (record := read_run(self._store, run)) is None:
            return None, False
        lapsed = time.time() - seconds_of(record["updated"]) > LEASE_SECONDS
        return record, record["state"] in ("done", "failed") or (lapsed and record["state"] == "dead")

    def _read(self) -> Runs:
        ids = run_ids(self._store)
        self._final = {run: self._final[run] for run in ids if run in self._final}
        known = dict(self._final)

        def records(runs: Iterable[str], *states: str) -> Iterator[Record]:
            for run in runs:
                if run not in known:
                    known[run], final = self._record(run)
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
        return Runs(recent, evaluations, begun, last("done", "failed", "dead"), last("done"))
