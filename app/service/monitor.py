"""The routes that tell how the store and the service are. They wait for no search."""

import asyncio
import re
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from regionmatch.index.errors import StoreError
from regionmatch.index.store import Record
from regionmatch.service import parameters
from regionmatch.service.condition import failed_images, never_indexed
from regionmatch.service.history import History
from regionmatch.service.metrics import Metrics
from regionmatch.service.replies import Json
from regionmatch.service.versions import Served, Versions

_UNREAD = "the store's run records have not been read yet; try again"


def _is_brief(name: str, value: Any) -> bool:
    return name == "dropped_keys" or not isinstance(value, list | dict)


def _brief(run: Record) -> Record:
    """A record for a page that polls: no curves, and a link to Dask only if it leads to a web page."""
    result, progress = run.get("result"), run.get("progress")
    result = result and {name: value for name, value in result.items() if _is_brief(name, value)}
    if progress and not re.match("https?://", str(progress.get("dashboard"))):
        progress = progress | {"dashboard": None}
    return run | {"result": result, "progress": progress}


def _summary(served: Served) -> dict[str, Any] | None:
    """The status without its long lists."""
    status, collection = served.status, served.collection
    if status is None:
        return None
    summary = {name: value for name, value in vars(status).items() if name not in ("failed", "last_run")}
    summary |= {"sources": status.sources[:20], "source_count": len(status.sources)}
    if collection is None:
        return summary | {"distances": [], "colour_weight": None}
    return summary | {
        "distances": list(collection.profile.distances),
        "colour_weight": collection.profile.colour_weight,
    }


class Monitor:
    def __init__(self, versions: Versions, metrics: Metrics, token: bool) -> None:
        self._versions, self._metrics, self._token = versions, metrics, token
        self._history = History(lambda: versions.store)

    async def health(self, request: Request) -> Response:
        """200 once the kernels are warm, or while the store has no version yet. It needs no token."""
        state = self._versions.state
        return Json({"status": state}, 200 if state in ("ok", "empty") else 503)

    async def metrics(self, request: Request) -> Response:
        """Metrics, in Prometheus's text format."""
        return Response(self._metrics.text(await self._history.runs()), media_type="text/plain; version=0.0.4")

    async def status(self, request: Request) -> Response:
        """What `regionmatch status --json` prints, for the version that is served."""
        runs = await self._history.runs()
        fresh = {"last_run": runs.begun.get("index"), "problem": self._versions.problem or None}
        return await asyncio.to_thread(Json, vars(self._versions.status()) | fresh)  # It lists every failure.

    async def overview(self, request: Request) -> Response:
        """The store and its newest runs, in brief. It answers whatever state the store is in."""
        runs, versions = await self._history.runs(), self._versions
        served = versions.served
        failed, indexed = failed_images(served.status, runs), runs.done.get("index")
        return Json(
            {
                "status": versions.state,
                "edition": served.edition,
                "store": _summary(served),
                "problem": versions.problem or runs.problem or None,
                "failed_images": failed and failed.total,
                "failures_of": failed and failed.run,
                "damaged": runs.damaged,
                "runs": runs.recent and [_brief(run) for run in runs.recent],
                "runs_current": runs.current,
                "indexed": indexed and indexed["updated"],
                "never_indexed": never_indexed(served.status, runs),
                "evaluated": next((run["id"] for run in runs.evaluations), None),
                "evaluations": [run["id"] for run in runs.evaluations],
                "token": self._token,
            }
        )

    async def failures(self, request: Request) -> Response:
        """A page of the images that could not be indexed, with the reasons."""
        span, runs = parameters.parse(parameters.PageParameters, request).span, await self._history.runs()
        edition = self._versions.served.edition
        if (failed := failed_images(self._versions.status(), runs)) is None:
            raise StoreError(runs.problem or _UNREAD)
        return Json({"edition": edition, "total": len(failed.named), "failed": failed.named[span]})

    async def evaluations(self, request: Request) -> Response:
        """The records of the newest finished evaluations, with their precision-recall curves."""
        if (runs := await self._history.runs()).recent is None:
            raise StoreError(runs.problem or _UNREAD)
        return Json({"evaluations": runs.evaluations})
