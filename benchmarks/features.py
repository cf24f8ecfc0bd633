"""Every feature through Python, HTTP and the command, on each kind of source and store."""

import http.client
import os
import shutil
import tarfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from PIL import Image

import regionmatch as rm
from benchmarks.derived import FOLDER, derived, split
from benchmarks.measure import bare_decode, data_folder, print_table
from benchmarks.timing import MIB, best, command, seconds_each, show
from regionmatch.index.io import s3
from tests.support import minio
from tests.support.serving import serving

PALETTE = "#c0392b:0.5,gold:0.2"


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


def _request(connection: http.client.HTTPConnection, path: str, body: bytes | None, options: dict[str, Any]) -> None:
    connection.request("POST" if body else "GET", f"/api/{path}?{urlencode(options)}", body)
    response = connection.getresponse()
    answer = response.read()
    assert response.status == 200, answer


def queries(what: str, store: Path | str, image: Path) -> None:
    """Print each kind of query's milliseconds. The command's are those of its whole process."""
    data, (width, height) = image.read_bytes(), Image.open(image).size
    box = f"{min(width, height) // 4},{min(width, height) // 4},{min(width, height) // 2},{min(width, height) // 2}"
    with rm.open(store) as collection, serving(store) as server:
        key = collection.search(image)[0].key
        ask = partial(_request, http.client.HTTPConnection(server.base_url.host, server.base_url.port))
        rows = []

        def row(name: str, python: Any, request: Any, *words: object) -> None:
            [run] = best([lambda: command("query", *words, "--store", store)], 2)
            times = [seconds_each(lambda call: call(), [call] * 2) for call in (python, request)] + [run.seconds]
            rows.append([name, *(f"{seconds * 1e3:,.1f}" for seconds in times), f"{run.peak / MIB:.0f}"])

        within = os.path.dirname(key)
        for options in ({}, {"exhaustive": True}, {"expand": True}, {"box": box}, {"within": within}):
            flags = [f"--{name}" + ("" if value is True else f"={value}") for name, value in options.items()]
            python, request = partial(collection.search, image, **options), partial(ask, "search", data, options)
            row(next(iter(options), "image"), python, request, image, *flags)
        row("similar", partial(collection.similar, key), partial(ask, "similar", None, {"key": key}), "--key", key)
        python, request = (
            partial(collection.search_palette, PALETTE),
            partial(ask, "search", None, {"palette": PALETTE}),
        )
        row("palette", python, request, "--palette", PALETTE)
        python, request = partial(collection.explain, image, key), partial(ask, "explain", data, {"hit": key})
        row("explain", python, request, image, "--explain")
    print_table([what, "Python, ms", "HTTP, ms", "command, ms", "command, MiB"], rows)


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
