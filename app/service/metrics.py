"""What Prometheus scrapes. The queries are this process's own; all else is read from the store.

A figure that is unknown is left out, since 0 would claim that there is none.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from regionmatch.service.condition import failed_images, never_indexed
from regionmatch.service.history import Runs, seconds_of
from regionmatch.service.versions import Versions

KINDS = ("image", "similar", "palette", "explain", "copies")
_BUCKETS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


def _gauge(name: str, text: str, value: float) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"regionmatch_{name}", text, value)


def _by_command(name: str, text: str, values: dict[str, float]) -> GaugeMetricFamily:
    """The label is not `job`, which Prometheus keeps for itself."""
    family = GaugeMetricFamily(f"regionmatch_{name}", text, labels=["command"])
    for command, value in values.items():
        family.add_metric([command], value)
    return family


class Metrics(Collector):
    def __init__(self, versions: Versions, in_progress: Callable[[], int]) -> None:
        self._versions, self._in_progress, self._registry = versions, in_progress, CollectorRegistry()
        shared: dict[str, Any] = {"namespace": "regionmatch", "registry": self._registry}
        queries = Counter("queries", "Queries, by kind and HTTP status.", ["kind", "code"], **shared)
        seconds = Histogram(
            "query_seconds", "Time to answer a query, waiting included.", ["kind"], buckets=_BUCKETS, **shared
        )
        self._queries, self._seconds = cache(queries.labels), {kind: seconds.labels(kind) for kind in KINDS}
        for kind in KINDS:
            self._queries(kind, 200)
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def count(self, kind: str, status: int, seconds: float) -> None:
        self._queries(kind, status).inc()
        if status == 200:
            self._seconds[kind].observe(seconds)

    def text(self, runs: Runs) -> bytes:
        self._runs = runs
        return generate_latest(self._registry)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        runs, status = self._runs, self._versions.served.status
        problem, failures = self._versions.problem or runs.problem, failed_images(status, runs)
        yield _gauge("queries_in_progress", "Queries being received, waiting or running.", self._in_progress())
        if problem or status:
            readable = not problem and runs.current
            yield _gauge("store_readable", "0 if the store or its newest version cannot be read.", readable)
        if status:
            yield _gauge("store_version", "The version that is served.", status.version)
            yield _gauge("store_bytes", "The size of that version's files.", status.bytes)
            yield _gauge("images", "Images in that version.", status.images)
        if failures:
            yield _gauge("failed_images", "Images that could not be indexed.", failures.total)
        if runs.damaged is not None:
            yield _gauge("damaged_files", "Damaged files that the last verify found and left.", runs.damaged)

        done = {"index": 0.0} if never_indexed(status, runs) else {}
        done |= {job: seconds_of(run["updated"]) for job, run in runs.done.items()}
        yield _by_command("last_success_timestamp_seconds", "When a run last ended well, or 0 for never.", done)
        failed = {job: float(run["state"] != "done") for job, run in runs.ended.items()}
        yield _by_command("last_run_failed", "1 if the last run that ended failed or died.", failed)
        if runs.current:
            running = {"index": 0.0} | {job: float(run["state"] == "running") for job, run in runs.begun.items()}
            yield _by_command("running", "1 while the newest run is under way.", running)
