"""The memory and processor time of each job's own process. Linux only.

python -m benchmarks.jobs STORE [CASE...] [--cluster local|separate] [--python PYTHON]...

STORE holds derived images, as `python -m benchmarks indexing` leaves it. Each Python runs the cases in turn: this one,
and any that REGIONMATCH_RELEASE names. Memory is the peak RssAnon, so mapped files do not count. Both clusters have
two workers. A separate one's processes are listed apart; a local one's workers are threads of the job's process.
"""

import argparse
import json
import os
import re
import shutil
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.beside_release import RELEASE, processor
from tests.support.hosts import HTTP, Hosts, free_port


class Case(NamedTuple):
    """A call of the API. With `stop`, it ends once that stage has done so much, since its memory is flat by then."""

    job: str
    options: dict[str, Any]
    stop: tuple[str, int] | None = None


CASES = {
    "status": Case("status", {}),
    "compact": Case("compact", {}),
    "merge": Case("compact", {}, ("copying", 200_000)),
    "export": Case("export", {"out": "out.csv"}, ("writing", 200_000)),
    "neighbours": Case("neighbours", {"out": "out.csv", "same": "bytes"}, ("writing", 20_000)),
    "evaluate": Case("evaluate", {"labels": "folder", "queries": 8}),
    "families": Case("duplicates", {}, ("checking", 0)),
    "edits": Case("duplicates", {"edits": True, "where": "bytes>4100"}, ("confirming edits", 0)),  # A quarter of them.
}
_USUAL = "compact", "export", "neighbours", "evaluate", "families"

_JOB = """
import json, sys, time
import regionmatch as rm
from regionmatch.cluster.progress import Progress

job, store, options, stop = json.loads(sys.argv[1])
advance = Progress.advance

def watched(progress, count):
    advance(progress, count)
    if stop and progress.stage == stop[0] and progress.done >= stop[1]:
        raise KeyboardInterrupt

Progress.advance = watched
try:
    print(time.process_time() if hasattr(rm, job) and (getattr(rm, job)(store, **options),) else "")
except KeyboardInterrupt:
    print(time.process_time())
"""


def _anonymous(pid: int) -> float:
    """A process's own memory, in MB."""
    with suppress(OSError, TypeError):
        return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6
    return 0


def _seconds(pid: int) -> float:
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13])) / 100


def measure(python: str, store: Path, case: Case, separate: bool) -> str:
    with Hosts() as hosts, tempfile.TemporaryDirectory() as folder:
        if case.job == "compact":  # Links will do, since a store's files never change.
            store = shutil.copytree(store, Path(folder, "store"), copy_function=os.link)
        where, workers, apart = {"workers": 2}, [], {"variables": {"PYTHONPATH": ""}, "cwd": folder}
        if separate:
            address, dask = f"tcp://127.0.0.1:{free_port()}", (python, "-m", "dask")
            hosts.start(*dask, "scheduler", "--host", address, *HTTP, **apart).says("Scheduler at")
            options = "--nthreads", 1, "--no-nanny", "--memory-limit", 0, "--host", "127.0.0.1", *HTTP
            workers = [hosts.start(*dask, "worker", address, *options, **apart) for _ in range(2)]
            where, workers = {"scheduler": address}, [it.says("Registered to") for it in workers]
        before = sum(_seconds(it.pid) for it in workers)
        options = case.options | ({} if case.job == "status" else where | {"progress": False})
        job = hosts.start(python, "-c", _JOB, json.dumps([case.job, str(store), options, case.stop]), **apart)
        peaks = [0.0] * (1 + len(workers))
        while job.poll() is None:
            peaks = [max(peak, _anonymous(it.pid)) for peak, it in zip(peaks, (job, *workers), strict=True)]
            time.sleep(0.02)
        if not job.ends().out.strip():
            return "has no such job"
        figures = f"job {peaks[0]:6.0f} MB {float(job.out):6.1f} s"
        spent = sum(_seconds(it.pid) for it in workers) - before
        return f"{figures}   largest worker {max(peaks[1:]):6.0f} MB   workers {spent:6.1f} s" if workers else figures


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.jobs", description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"some of {', '.join(CASES)}")
    parser.add_argument("--cluster", choices=("separate", "local"))
    parser.add_argument("--python", action="append")
    asked = parser.parse_args()
    print(processor())
    for name in asked.cases or _USUAL:
        for cluster in [asked.cluster] if asked.cluster else ["separate", "local"]:
            for python in asked.python or filter(None, [sys.executable, RELEASE]):
                figures = measure(python, asked.store.resolve(), CASES[name], cluster == "separate")
                print(f"{name:<13} {cluster:<9} {figures}   {python}", flush=True)


if __name__ == "__main__":
    main()
