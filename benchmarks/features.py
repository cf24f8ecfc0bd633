"""Every feature through Python, HTTP and the command, on each kind of source and store."""

import os
import shutil
import tarfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import regionmatch as rm
from benchmarks.catalogue import catalogue, fashion
from benchmarks.derived import FOLDER, derived, split
from benchmarks.measure import bare_decode, data_folder
from benchmarks.queries import queries
from benchmarks.timing import command, seconds_each, show
from regionmatch.index.io import s3
from tests.support import minio


def camera_folder(scratch: Path) -> Path:
    """1,000 links to the camera photos. A first run decodes each of them."""
    photos = [shutil.copy(path, scratch) for path in sorted((data_folder() / "camera").iterdir())]
    for number in range(1000):
        path = scratch / "camera" / str(number % len(photos)) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        os.link(photos[number % len(photos)], path)
    return scratch / "camera"


def archives(paths: list[Path], scratch: Path) -> Path:
    """The images in tar archives of 10,000."""
    folder = scratch / f"archives-{len(paths)}"
    folder.mkdir()
    for start in range(0, len(paths), 10_000):
        with tarfile.open(folder / f"{start}.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
            for path in paths[start : start + 10_000]:
                archive.add(path, path.name)
    return folder


@contextmanager
def bucket(scratch: Path) -> Iterator[str]:
    """A bucket on a MinIO server, which shares this machine's cores."""
    with minio.server(scratch / "minio") as endpoint:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(minio.variables(endpoint))
        yield minio.new_bucket(endpoint)


def uploaded(paths: list[Path], url: str) -> str:
    name, prefix = s3.split(url)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda path: s3.bucket(name).put(f"{prefix}/{path.name}", path.read_bytes()), paths))
    return url


def index(what: str, source: Path | str, store: Path | str, sample: list[Path]) -> None:
    run, again = (command("index", source, "--store", store, "--workers", 2) for _ in range(2))
    limit = seconds_each(lambda path: bare_decode(path.read_bytes()), sample) * run.json["encoded"] / 2
    remark = f"{run.seconds / limit:.1f}× the bare decode on two cores; with no change {again.seconds:.2f} s"
    show(f"index, {run.json['encoded']:,} {what}", run.seconds, run.peak, remark)


def jobs(what: str, store: Path | str, small: bool) -> None:
    labels = "folder" if what.endswith("photos") else r"regex:s(\d)"
    for words in [["status"], ["verify"], *([["evaluate", "--labels", labels], ["duplicates"]] * small), ["compact"]]:
        run = command(*words, "--store", store)
        show(f"{words[0]}, {what}", run.seconds, run.peak)


def main(scratch: Path, large: list[Path]) -> None:
    """`large` holds the store of 100,000 derived images, and in a full run that of 1,000,000."""
    photo, small = min((data_folder() / "camera").iterdir()), split()[1][-1]
    index("camera photos", camera_folder(scratch), scratch / "camera.rm", list((data_folder() / "camera").iterdir()))
    stores: list[tuple[str, Any, Path]] = [("1,000 camera photos", scratch / "camera.rm", photo)]
    with bucket(scratch) as url:
        for count in [FOLDER, 100 * FOLDER][: len(large)]:
            [folder] = derived(count)
            paths = sorted(folder.rglob("*.jpg"))
            if count == FOLDER:
                index("small images on disk", folder, scratch / "small.rm", paths[:200])
                stores += [
                    ("1,000 small images", scratch / "small.rm", small),
                    ("1,000 on S3", f"{url}/{count}.rm", small),
                ]
            index("small images in archives", archives(paths, scratch), scratch / f"tar-{count}.rm", paths[:200])
            index("small images, S3 to S3", uploaded(paths, f"{url}/{count}"), f"{url}/{count}.rm", paths[:200])
        for what, store, image in stores + [(f"{rm.status(store).images:,} derived", store, small) for store in large]:
            queries(what, store, image)
            jobs(what, store, store not in large)
    for what, store in [("the shop", fashion()), ("a mixed catalogue", catalogue(10 ** (4 + len(large))))]:
        queries(what, store, small)
