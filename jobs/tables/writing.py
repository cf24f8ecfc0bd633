"""Writing a table: workers write its parts, and the job joins them into one file, which appears only when whole."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from regionmatch.index.errors import Error, Keyword, StoreError, UsageError
from regionmatch.index.io import bucket, split
from regionmatch.index.sources import is_s3, locate
from regionmatch.index.store import Snapshot, Store, maker, unique_name
from regionmatch.index.store.backends import TEMPORARY
from regionmatch.jobs.core import Job
from regionmatch.jobs.reports import output_folder
from regionmatch.jobs.tables.formats import Field, Format, Parquet, Schema, format_of, require_pyarrow

_PARTS = "parts"  # The folder in a store.
_PARTS_PER_THREAD = 4

Make = Callable[[range], Sequence[Field]]
"""From a span of a job's images to the columns of their rows."""


@dataclass
class Table:
    """What `neighbours` or `export` wrote: `rows` for `images` of the store's `version`. `notes` has any warnings."""

    file: str
    columns: list[str]
    rows: int
    images: int
    version: int
    seconds: float = 0.0
    notes: list[str] = field(default_factory=list)

    def json(self) -> dict[str, Any]:
        return dict(vars(self))


def _real(name: str) -> str:
    return name if "://" in name else os.path.realpath(name)


class Output(NamedTuple):
    """A table's path or `s3://` URL, and its format."""

    name: str
    format: Format

    @classmethod
    def of(cls, out: str | os.PathLike[str]) -> "Output":
        name = os.fspath(out) if isinstance(out, str | os.PathLike) else repr(out)
        kind = format_of(name)
        if is_s3(name):
            return cls(name, kind)
        if "://" in name or "\0" in name or os.path.isdir(path := os.path.expanduser(name)):
            raise UsageError(Keyword("out"), f" takes a file on this machine or an s3:// URL, not {name!r}")
        return cls(os.path.abspath(path), kind)

    def require_no_source(self, *snapshots: Snapshot) -> None:
        """Refuse to replace a list that a store is indexed from. The store cannot give back all that it holds."""
        for snapshot in snapshots:
            if _real(self.name) in (_real(locate(it, snapshot.roots)) for it in snapshot.manifest.sources):
                raise UsageError(
                    f"{self.name} is a source of {snapshot.store.location}; choose another ", Keyword("out")
                )

    def beside(self) -> Path | None:
        """The folder in which to make the file, or None for the system's temporary one."""
        return None if is_s3(self.name) else output_folder(os.path.dirname(os.path.realpath(self.name)))

    def publish(self, draft: Path) -> None:
        with open(draft, "rb") as file:
            if is_s3(self.name):
                name, key = split(self.name)
                return bucket(name).put(key, file)
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            draft.chmod(os.stat(self.name).st_mode)  # A table that was private stays so.
        draft.replace(os.path.realpath(self.name))


def _write_part(
    make: Make, schema: Schema, kind: Format, place: Path | Store | None, run: str, span: range
) -> tuple[int, str | bytes]:
    """Write a part. Return its number of rows, and its name; or its bytes, if the store is read-only."""
    fields, name = make(span), unique_name(run)
    values, places = fields[0]
    rows, data = len(values if places is None else places), kind.part(schema, fields)
    if isinstance(place, Path):
        (place / name).write_bytes(data)
        return rows, name
    if place:
        with suppress(StoreError):
            place.files.write({f"{_PARTS}/{name}": data})
            return rows, name
    return rows, data


def _parts(job: Job, work: Callable[..., Any], spans: list[range], folder: Path, table: Table) -> Iterator[bytes]:
    """Each span's part in turn. One that is finished early waits on disk."""
    place = folder if job.cluster.local else job.store if job.run.begun else None
    results = job.map(partial(work, place, job.run.id), spans, len)
    finished: dict[range, Path | str] = {}
    for span in spans:
        while span not in finished:
            done, (rows, part) = next(results)
            table.rows += rows
            if isinstance(part, bytes):
                (folder / str(done.start)).write_bytes(part)
                finished[done] = folder / str(done.start)
            else:
                finished[done] = folder / part if job.cluster.local else f"{_PARTS}/{part}"
        if isinstance(part := finished.pop(span), Path):
            yield part.read_bytes()
            part.unlink()
        else:
            yield job.store.files.read(part)


def _delete_parts(job: Job) -> None:
    """Delete the run's parts from the store. The next sweep takes any that stay."""
    if not job.cluster.local:
        with suppress(StoreError):
            files = job.store.files
            files.delete([f"{_PARTS}/{name}" for name in files.names(_PARTS) if maker(name) == job.run.id])


def write_table(
    job: Job, snapshot: Snapshot, output: Output, schema: Schema, make: Make, images: int, most: int
) -> Table:
    """Write the rows that `make` gives for so many images, with at most `most` images in a part."""
    table = Table(output.name, list(schema), 0, images, snapshot.manifest.version)
    if isinstance(output.format, Parquet):
        job.cluster.checks.append(require_pyarrow)
    beside = output.beside()
    size = max(1, min(most, -(-images // (_PARTS_PER_THREAD * job.cluster.threads))))
    spans = [range(start, min(start + size, images)) for start in range(0, images, size)]
    job.stage("writing", images)
    try:
        with tempfile.TemporaryDirectory(prefix=TEMPORARY, dir=beside, ignore_cleanup_errors=True) as name:
            work, draft = partial(_write_part, make, schema, output.format), Path(name, "table")
            with open(draft, "wb") as file:
                output.format.join(schema, _parts(job, work, spans, draft.parent, table), file)
            output.publish(draft)
    except OSError as error:
        raise Error(
            f"cannot write {output.name}: {error.strerror or error}; choose another ", Keyword("out")
        ) from error
    finally:
        _delete_parts(job)
    table.seconds = job.run.seconds
    job.report({"file": table.file, "rows": table.rows, "images": images})
    return table
