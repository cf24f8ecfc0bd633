"""Every speed ratio, in one run: python -m benchmarks [quick|full] [SECTION...]

`quick` goes up to 100,000 images, and `full` to 1,000,000. Keep the machine otherwise idle.
"""

import argparse
import os
import shutil
import subprocess
import sys

for _name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):  # Before NumPy loads: both sides of a ratio get one thread.
    os.environ[_name] = "1"

ALONE = ("encoding", "matching", "papers", "sources", "service", "duplicates")
CATALOGUE = ("attributes", "colours", "filters", "neighbours", "live")  # `live` needs the store that `indexing` leaves.
SECTIONS = (*ALONE, "indexing", "searching", "features", *CATALOGUE)


def main() -> None:
    from benchmarks import features, indexing, searching
    from regionmatch.index.runtime.cache import cache_folder

    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("size", nargs="?", choices=("quick", "full"), default="quick")
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"some of {', '.join(SECTIONS)}")
    asked = parser.parse_args()
    if unknown := set(asked.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown.pop()}")

    # `indexing` leaves these stores, so that the later sections can be run again by themselves.
    folder = cache_folder("benchmarks")
    stores = [folder / f"{count}.rm" for count in (100_000, 1_000_000)[: 1 + (asked.size == "full")]]
    scratch = folder / "scratch"
    for section in asked.sections or SECTIONS:
        print(f"\n{section}", flush=True)
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        if section in ALONE + CATALOGUE:
            subprocess.run([sys.executable, "-m", f"benchmarks.{section}"], check=False)
        elif section == "indexing":
            indexing.main(scratch, stores)
        elif section == "searching":
            searching.main(stores)
        else:
            features.main(scratch, stores)
    shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
