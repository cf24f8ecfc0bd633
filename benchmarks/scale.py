"""`index` and a search at one million and ten million images in archives: time, and each process's own memory.

    python -m benchmarks.scale [--stores FOLDER] [MILLIONS ...]

Ten million take 10 GB of archives in the cache folder, and a store of 5 GB. A run that is stopped with Ctrl-C goes on
when the benchmark is started again, and all its attempts count.
"""

import argparse
import json
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.measure import print_ratio, print_table
from benchmarks.tiles import pictures, tiles, write_archive
from regionmatch.index.runtime.cache import cache_folder

MILLION = 1_000_000
RUNS = "first run", "no change", "0.1% changed", "search"


class Cost(NamedTuple):
    """A command's wall and processor seconds, and the most bytes that one of its processes held, less mapped files.

    `own` is the most that the command's first process held.
    """

    seconds: float
    processor: float
    peak: int
    own: int = 0

    def plus(self, other: "Cost") -> "Cost":
        return Cost(self.seconds + other.seconds, self.processor + other.processor, *map(max, self[2:], other[2:]))


def _own_bytes(process: psutil.Process) -> int:
    memory = process.memory_info()
    return memory.rss - memory.shared  # This is RssAnon.


def measured(*words: object) -> tuple[Cost, dict | None]:
    """Run `regionmatch WORDS --json`, sampling its memory 20 times a second. The report is None if it was stopped."""
    start, before, peak, own = time.perf_counter(), psutil.Process().cpu_times(), 0, 0
    with tempfile.TemporaryFile("w+") as output:
        child = psutil.Popen([sys.executable, "-P", "-m", "regionmatch", *map(str, words), "--json"], stdout=output)
        family, due = [child], 0.0
        while child.poll() is None:
            try:
                with suppress(psutil.Error):
                    if time.monotonic() > due:
                        family, due = [child, *child.children(recursive=True)], time.monotonic() + 1
                    own = max(own, _own_bytes(child))
                    peak = max(peak, own, *map(_own_bytes, family))
                time.sleep(0.05)
            except KeyboardInterrupt:
                child.send_signal(signal.SIGINT)
        after = psutil.Process().cpu_times()
        processor = after.children_user + after.children_system - before.children_user - before.children_system
        output.seek(0)
        return Cost(time.perf_counter() - start, processor, peak, own), json.loads(output.read() or "null")


def measure(millions: float, stores: Path) -> dict[str, Cost]:
    """The cost of each of `RUNS`. They are noted beside the store; delete both to measure again."""
    count = round(millions * MILLION)
    source, store, notes = tiles(count), stores / f"scale-{millions:g}m.rm", stores / f"scale-{millions:g}m.json"
    costs = {name: Cost(*it) for name, it in json.loads(notes.read_text()).items()} if notes.exists() else {}

    def run(name: str, *words: object, **expected: int) -> None:
        if name not in costs:
            cost, report = measured(*words, "--store", store)
            costs[name if report else "stopped"] = cost.plus(costs.pop("stopped", Cost(0, 0, 0)))
            notes.write_text(json.dumps(costs))
            if not report:
                sys.exit(f"the {name} of {count:,} images did not finish")
            assert all(report[field] == value for field, value in expected.items()), report

    index, changed = ("index", source, "--workers", 2), count // 1000
    archives = {number * 100: min(1000, changed) for number in range(-(-changed // 1000))}
    run(RUNS[0], *index, images=count)
    run(RUNS[1], *index, unchanged=count, encoded=0)
    if RUNS[2] not in costs:
        try:
            for number, members in archives.items():
                write_archive(source, number, members)
            run(RUNS[2], *index, changed=changed, encoded=changed)
        finally:
            for number in archives:
                write_archive(source, number)
    with tempfile.NamedTemporaryFile(suffix=".bmp") as query:
        Path(query.name).write_bytes(pictures(1, 3).tobytes())
        run(RUNS[3], "query", query.name, "-k", 10)
    return costs


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("millions", nargs="*", type=float, default=[1, 10])
    parser.add_argument("--stores", type=Path, default=cache_folder("benchmarks"))
    options = parser.parse_args()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell has its background jobs ignore it.
    costs = {millions: measure(millions, options.stores) for millions in options.millions}
    rows = [
        [f"{millions:g} million", name, f"{it.seconds:,.1f} s", f"{it.processor:,.1f} s", f"{it.peak / 1e6:,.0f} MB"]
        for millions, runs in costs.items()
        for name, it in runs.items()
    ]
    print_table(["images", "run", "time", "processor time", "largest process"], rows)
    small, large = min(costs), max(costs)
    for name in RUNS if large > small else ():
        one, other, most = costs[small][name], costs[large][name], 1.2 * large / small
        print_ratio(f"{name}, {large:g} million against {small:g}: time", other.seconds / one.seconds, at_most=most)
        print_ratio("  processor time", other.processor / one.processor, at_most=most)
        print_ratio("  the largest process, against 1.5 GB", other.peak / 1.5e9, at_most=1)


if __name__ == "__main__":
    main()
