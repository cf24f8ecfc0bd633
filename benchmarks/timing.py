"""Timing whole commands and calls by the wall clock."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

REGIONMATCH = str(Path(sys.executable).with_name("regionmatch"))
MIB = 2**20


class Timed(NamedTuple):
    """A process's seconds, its output, and the peak bytes of its tree's largest process and largest child."""

    seconds: float
    peak: int
    child_peak: int
    output: str

    @property
    def json(self) -> Any:
        return json.loads(self.output)


def process(*words: object) -> Timed:
    ended, peaks = threading.Event(), [0]

    def watch(parent: psutil.Process) -> None:
        while not ended.wait(0.5):
            with suppress(psutil.Error):
                below = [child for main in parent.children() for child in main.children(recursive=True)]
                peaks.extend(child.memory_info().rss for child in below)

    # A child's recorded peak starts at its parent's size, so GNU time, which is small, stands between.
    with tempfile.NamedTemporaryFile("r") as usage, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        child = subprocess.Popen(
            ["/usr/bin/time", "-f", "%M", "-o", usage.name, *map(str, words)],
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env={name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"},
        )
        threading.Thread(target=watch, args=[psutil.Process(child.pid)], daemon=True).start()
        output = child.communicate()[0]
        seconds = time.perf_counter() - start
        ended.set()
        if child.returncode:
            errors.seek(0)
            sys.exit(f"{words} failed: {errors.read()}")
        return Timed(seconds, int(usage.read()) * 1024, max(peaks), output)


def command(*words: object) -> Timed:
    """Run `regionmatch WORDS --json`."""
    return process(REGIONMATCH, *words, "--json")


def best(rivals: Sequence[Callable[[], Timed]], rounds: int = 5) -> list[Timed]:
    """Each rival's quickest run. They take turns."""
    return [min(runs) for runs in zip(*([rival() for rival in rivals] for _ in range(rounds)), strict=True)]


def seconds_each(call: Callable[[Any], object], items: Sequence[Any], rounds: int = 3) -> float:
    """The mean seconds for an item, in the best of some rounds."""
    call(items[0])
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        for item in items:
            call(item)
        times.append((time.perf_counter() - start) / len(items))
    return min(times)


def show(what: str, seconds: float, peak: int | None = None, remark: str = "") -> None:
    time_text = f"{seconds:8.2f} s " if seconds >= 0.1 else f"{seconds * 1e3:8.2f} ms"
    print(f"{what:<72} {time_text}" + (f" {peak / MIB:6.0f} MiB" if peak else "") + f"  {remark}".rstrip(), flush=True)
