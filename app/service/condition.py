"""The store's condition, from the served version and the run records together. None always means unknown."""

from typing import NamedTuple

from regionmatch.index.store import Status
from regionmatch.service.history import Runs


class Failed(NamedTuple):
    """The images that could not be indexed.

    total: all of them.
    named: their keys and reasons.
    run:   the id of the run whose record names them, if no version does. A record names only the first few.
    """

    total: int
    named: list[dict[str, str]]
    run: str | None = None


def failed_images(status: Status | None, runs: Runs) -> Failed | None:
    """Those of the version. A first run in which every image fails makes no version, so then those of that run."""
    if status and status.version:
        return Failed(len(status.failed), status.failed)
    if status is None or runs.recent is None:
        return None
    if (run := runs.ended.get("index")) and (result := run["result"]):
        return Failed(result["failed"], result.get("failures", []), run["id"])
    return Failed(0, [])


def never_indexed(status: Status | None, runs: Runs) -> bool:
    """Whether no index run has ever succeeded. A store with a version may merely have lost its records."""
    return runs.current and "index" not in runs.done and status is not None and not status.version
