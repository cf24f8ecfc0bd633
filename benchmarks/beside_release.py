"""Timing one task on one core, with this code and with a release, in turns.

REGIONMATCH_RELEASE names the Python of an environment that holds the release. Each side runs this file in its own
process, so the tasks use only the public API.
"""

import json
import os
import platform
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

import llvmlite.binding as llvm
import numpy as np

import regionmatch as rm

RELEASE = os.environ.get("REGIONMATCH_RELEASE")


def processor() -> str:
    """The processor, and the instructions that Numba compiles for."""
    features = llvm.get_host_cpu_features()
    widest = next((name for name in ("avx512f", "avx2", "neon") if features.get(name)), "no wide vectors")
    chosen = os.environ.get("NUMBA_CPU_NAME", "itself")
    return f"{platform.machine()} {llvm.get_host_cpu_name()} with {widest}, compiled for {chosen}"


def beside_release(task: str, paths: Sequence[Path], store: Path | None = None, rounds: int = 3) -> np.ndarray:
    """This code's processor seconds for an image, and the release's. Exits unless their results have the same bits.

    The task is "encode", or an exhaustive search of `store`: "scan" or "box". They take turns on 20 runs of the images,
    and a run's best round counts.
    """
    runs = [[str(path) for path in paths[start::20]] for start in range(min(20, len(paths)))]
    seconds, results = np.empty((rounds, len(runs), 2)), [None, None]
    with ExitStack() as stack:
        commands = [(python, "-P", __file__, task, str(store)) for python in (sys.executable, str(RELEASE))]
        sides = [stack.enter_context(Popen(words, stdin=PIPE, stdout=PIPE, text=True)) for words in commands]
        for turn, run, side in np.ndindex(seconds.shape):
            print(json.dumps(runs[run]), file=sides[side].stdin, flush=True)
            seconds[turn, run, side], results[side] = json.loads(sides[side].stdout.readline())
            if side and results[0] != results[1]:
                sys.exit(f"{task} differs from the release on one of {runs[run]}")
    return seconds.min(axis=0).sum(axis=0) / len(paths)


def _serve(task: str, store: str) -> None:
    """For each line of paths, print the seconds that the task took on them, and its results."""
    collection = None if task == "encode" else rm.open(store, threads=1)

    def distances(query: Any, **options: Any) -> list[float]:
        return [hit.distance for hit in collection.search(query, exhaustive=True, **options)]

    tasks: dict[str, Callable[[bytes], object]] = {
        "encode": lambda file: rm.segment(file).signature.regions.tobytes().hex(),
        "scan": distances,
        "box": lambda file: distances(file, box=(20, 20, 100, 100)),
    }
    for line in sys.stdin:
        files = [Path(path).read_bytes() for path in json.loads(line)]
        start = time.process_time()
        results = [tasks[task](file) for file in files]
        print(json.dumps([time.process_time() - start, results]), flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
