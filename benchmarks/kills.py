"""`kill -9` `index` and `compact`, on disk and on MinIO, and check that nothing is lost.

    python -m benchmarks.kills [ROUNDS]

Each round runs a job on a real local cluster with no grace period, and kills it a moment after a random one of its
writes, publications and deletions has begun. Then `verify` must pass, the next run must decode only the images that are
in no finished shard, and the store must equal a fresh build.
"""

import os
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import print_table
from tests.support import minio
from tests.support.kills import JOBS, kill_rounds


def main(rounds: int = 100) -> bool:
    rows = []
    with tempfile.TemporaryDirectory() as top, minio.server(Path(top, "minio")) as endpoint:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(minio.variables(endpoint))
        for place, location in ("disk", f"{top}/store"), ("MinIO", minio.new_bucket(endpoint) + "/store"):
            kills = kill_rounds(Path(top, place), location, rounds)
            rows += [[place, job, str(kills[job, False]), str(kills[job, True])] for job in JOBS]
    print_table(["store", "job", "killed before publishing", "killed after"], rows)
    print("Nothing was lost.")
    return True


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
