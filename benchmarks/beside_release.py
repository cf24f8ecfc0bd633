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
from functools import cache, partial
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


def _in_turns(task: str, items: Sequence[object], stores: Sequence[Path | None], rounds: int) -> tuple[Any, Any]:
    """This code's processor seconds for an item, and the release's; and each side's results, in the items' order.

    They take turns on 20 runs of the items, and a run's best round counts.
    """
    runs = [range(start, len(items), 20) for start in range(min(20, len(items)))]
    seconds, results = np.empty((rounds, len(runs), 2)), [[None] * len(items), [None] * len(items)]
    with ExitStack() as stack:
        pythons = zip((sys.executable, str(RELEASE)), stores, strict=True)
        commands = [(python, "-P", __file__, task, str(store)) for python, store in pythons]
        sides = [stack.enter_context(Popen(words, stdin=PIPE, stdout=PIPE, text=True)) for words in commands]
        for turn, run, side in np.ndindex(seconds.shape):
            print(json.dumps([str(items[at]) for at in runs[run]]), file=sides[side].stdin, flush=True)
            seconds[turn, run, side], results[side][run::20] = json.loads(sides[side].stdout.readline())
    return seconds.min(axis=0).sum(axis=0) / len(items), results


def beside_release(task: str, paths: Sequence[Path], store: Path | None = None, rounds: int = 3) -> np.ndarray:
    """This code's processor seconds for an image, and the release's. Exits unless their results have the same bits.

    The task is "encode", or an exhaustive search of `store`: "scan" or "box".
    """
    seconds, results = _in_turns(task, paths, (store, store), rounds)
    for path, ours, theirs in zip(paths, *results, strict=True):
        if ours != theirs:
            sys.exit(f"{task} differs from the release on {path}")
    return seconds


def searches_beside_release(
    task: str, queries: Sequence[object], stores: Sequence[Path], rounds: int = 5
) -> tuple[Any, Any]:
    """Each side's processor seconds for the top 10 in its own store, and the distances, (2, queries, 10).

    The task is "signature", for the signatures of some files; "key"; or "call", for the JSON that `call_of` reads.
    """
    seconds, results = _in_turns(task, queries, stores, rounds)
    return seconds, np.array(results)


def call_of(collection: Any, text: str) -> Callable[..., Any]:
    """The search that is named by a list in JSON: a file with options, or else a palette with options."""
    what, options = json.loads(text)
    if "box" in options:
        return partial(collection.search, Path(what).read_bytes(), **options)
    return partial(collection.search_palette, what, **options)


def _serve(task: str, store: str) -> None:
    """For each line of paths or keys, print the seconds that the task took on them, and its results."""
    collection = None if task == "encode" else rm.open(store, threads=1)

    def distances(query: Any, **options: Any) -> list[float]:
        return [hit.distance for hit in collection.search(query, **options)]

    tasks: dict[str, Callable[[Any], object]] = {
        "encode": lambda file: rm.segment(file).signature.regions.tobytes().hex(),
        "scan": lambda file: distances(file, exhaustive=True),
        "box": lambda file: distances(file, exhaustive=True, box=(20, 20, 100, 100)),
        "signature": distances,
        "key": lambda key: [hit.distance for hit in collection.similar(key)],
        "call": lambda search: [hit.distance for hit in search()],
    }
    untimed = {
        "signature": cache(lambda path: rm.segment(path).signature),
        "key": str,
        "call": partial(call_of, collection),
    }
    for line in sys.stdin:
        queries = list(map(untimed.get(task, lambda path: Path(path).read_bytes()), json.loads(line)))
        start = time.process_time()
        results = [tasks[task](query) for query in queries]
        print(json.dumps([time.process_time() - start, results]), flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
