"""Killing real jobs with `kill -9`, each a moment after one of its writes, publications and deletions has begun."""

import itertools
import multiprocessing
import os
import random
import signal
import time
from collections import Counter
from multiprocessing.connection import Connection
from pathlib import Path
from unittest import mock

from regionmatch.index.store.store import Store
from regionmatch.jobs.indexing import writing
from tests.support.steps import Scene, no_grace, stepping, steps_of
from tests.support.world import in_this_thread

JOBS = "index", "compact"


def _victim(scene: Scene, job: str, store: str, environment: dict[str, str], number: int, pipe: Connection) -> None:
    os.environ.update(environment)
    numbers = itertools.count()
    with no_grace(), mock.patch.multiple(writing, SHARD_IMAGES=4, FEWEST_IMAGES=4):
        with stepping(lambda *_: next(numbers) == number and pipe.send(None)):
            scene.command(job, store)()
        os._exit(0)


def kill_rounds(folder: Path, location: str, rounds: int) -> Counter[tuple[str, bool]]:
    """Kill the jobs in turn, in stores beside `location`. Count the kills by job, and by whether it had published."""
    context, chance = multiprocessing.get_context("forkserver"), random.Random(0)
    context.set_forkserver_preload(["tests.support.steps", "regionmatch.cluster.connect", "zarr"])
    kills: Counter[tuple[str, bool]] = Counter()
    with in_this_thread():
        scene = Scene(folder, new=8)
        stores = (str(scene.copy_to(f"{location}-{number}")) for number in itertools.count())
        with no_grace():
            steps = {job: len(steps_of(scene.command(job, next(stores)))) for job in JOBS}
        while kills.total() < rounds:
            job, store = JOBS[kills.total() % 2], next(stores)
            before, (ours, theirs) = Store(store).version(), context.Pipe(duplex=False)
            environment = os.environ | {"REGIONMATCH_CACHE_GB": "0.1"}
            arguments = scene, job, store, environment, chance.randrange(steps[job]), theirs
            (victim := context.Process(target=_victim, args=arguments)).start()
            theirs.close()
            ours.recv()
            time.sleep(0.03 * chance.random() ** 3)
            victim.kill()
            victim.join()
            if victim.exitcode == -signal.SIGKILL:  # Otherwise it was done first.
                kills[job, Store(store).version() > before] += 1
                scene.check(store, scene.undone(store))
    return kills
