"""The share of a first run that only the job's process can do: its processor time, of all that the run takes.

    python -m benchmarks.share [IMAGES]

The scheduler and a worker of two threads are started apart, so whatever the job's own process does is serial.
"""

import sys
import tempfile
from pathlib import Path

import psutil

from benchmarks.derived import derived
from benchmarks.measure import print_ratio
from benchmarks.scale import measured
from regionmatch.index.store.summary import status
from tests.support.hosts import Hosts


def processor_seconds(processes: list) -> float:
    """What some processes have used, with their children that have ended."""
    return sum(sum(psutil.Process(process.pid).cpu_times()[:4]) for process in processes)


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
    print(f"processor seconds: the job {cost.processor:.2f}, in {cost.peak / 1e6:.0f} MB; the cluster {others:.1f}")
    print_ratio(
        "the job's share, in percent", 100 * cost.processor / (cost.processor + others), at_most=0.5, form="{:8.2f} "
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
