"""The rival of `duplicates`: python -m benchmarks.pdq FOLDER...

It decodes each JPEG file with Pillow and hashes it with PDQ, on every core. It does not go on to compare the hashes.
"""

import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pdqhash
from PIL import Image


def pdq_hash(path: Path) -> bytes:
    return bytes(np.packbits(pdqhash.compute(np.asarray(Image.open(path).convert("RGB")))[0]))


if __name__ == "__main__":
    paths = [path for folder in sys.argv[1:] for path in Path(folder).rglob("*.jpg")]
    with ProcessPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(pdq_hash, paths, chunksize=max(1, len(paths) // 100)))
