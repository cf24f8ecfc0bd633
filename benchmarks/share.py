"""The share of a first run that only the job's process can do: its processor time, of all that the run takes.

    python -m benchmarks.share [IMAGES]

The scheduler and a worker of two threads are started apart, so whatever the job's own process does is serial. The
exception is what it spends on waiting: it renews its lease and counts the workers every second. That shrinks with the
run's length, so it is measured by itself, and the share is given with it and without.
"""

import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.derived import derived
from benchmarks.measure import print_ratio
from benchmarks.scale import measured
from regionmatch.index.store.summary import status
from regionmatch.jobs.core import Job
from tests.support.hosts import Hosts


def processor_seconds(processes: list) -> float:
    """What some processes have used, with their children that have ended."""
    return sum(sum(psutil.Process(process.pid).cpu_times()[:4]) for process in processes)


def waiting_cost(store: Path, address: str, seconds: float = 20) -> float:
    """The processor seconds that a job takes for each second in which no task ends."""
    with Job("index", store, scheduler=address, progress=False) as job:
        job.write()
        list(job.map(time.sleep, [0], lambda _: 0))
        start, used = time.perf_counter(), time.process_time()
        list(job.map(time.sleep, [seconds], lambda _: 0))
        return (time.process_time() - used) / (time.perf_counter() - start)


def main(count: int) -> None:
    sources = derived(count)
    with Hosts() as hosts, tempfile.TemporaryDirectory() as folder:
        scheduler, store = hosts.scheduler(), Path(folder, "store")
        cluster = [scheduler, hosts.worker(scheduler, options=["--nthreads", 2]).says("Registered to")]
        before = processor_seconds(cluster)
        cost, report = measured("index", *sources, "--store", store, "--scheduler", scheduler.address)
        others = processor_seconds(cluster) - before
        assert report
        print(f"{report['images']:,} images in {cost.seconds:.0f} s; by stage: {status(store).last_run['stages']}")
        waiting = cost.seconds * waiting_cost(Path(folder, "idle"), scheduler.address)
    print(f"processor seconds: the job {cost.processor:.2f}, {waiting:.2f} of them waiting; the cluster {others:.1f}")
    print(f"the job's process held {cost.peak / 1e6:.0f} MB")
    percent, form = 100 / (cost.processor + others), "{:8.2f}%"
    print_ratio("the job's share", cost.processor * percent, at_most=0.5, form=form)
    print_ratio("  without its waiting", (cost.processor - waiting) * percent, form=form)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
