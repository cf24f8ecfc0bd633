"""Writing a table: workers write its parts, and the job joins them into one file, which appears only when whole."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from regionmatch.index.errors import Error, Keyword, UsageError
from regionmatch.index.io import bucket, split
from regionmatch.index.sources import is_s3, locate
from regionmatch.index.store import Snapshot
from regionmatch.index.store.backends import TEMPORARY
from regionmatch.jobs.core import Job, Part, Scratch
from regionmatch.jobs.reports import output_folder
from regionmatch.jobs.tables.formats import Field, Format, Parquet, Schema, format_of, require_pyarrow

_PARTS_PER_THREAD = 4

Images = TypeVar("Images", bound=Sized)
Make = Callable[[Images], Sequence[Field]]
"""From some of a job's images to the columns of their rows."""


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

    def check(self, job: Job, *snapshots: Snapshot) -> None:
        """Refuse workers that cannot write the format, and a file that is a list which a store is indexed from.

        The store cannot give back all that such a list holds.
        """
        if isinstance(self.format, Parquet):
            job.cluster.checks.append(require_pyarrow)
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
    make: Make[Images], schema: Schema, kind: Format, scratch: Scratch, task: tuple[int, Images]
) -> tuple[int, Part]:
    """Write a part. Return its number of rows too."""
    fields = make(task[1])
    values, places = fields[0]
    return len(values if places is None else places), scratch.put(kind.part(schema, fields))


def _parts(job: Job, work: Callable[..., Any], tasks: Sequence[Sized], folder: Path, table: Table) -> Iterator[bytes]:
    """Each task's part in turn. One that is finished early waits on disk."""
    here = Scratch(folder, job.run.id)
    scratch = here if job.cluster.local else job.scratch
    results = job.map(partial(work, scratch), list(enumerate(tasks)), lambda task: len(task[1]))
    finished: dict[int, Part] = {}
    for number in range(len(tasks)):
        while number not in finished:
            (done, _), (rows, part) = next(results)
            table.rows += rows
            finished[done] = here.put(part.place) if isinstance(part.place, bytes) else part
        yield finished[number].read()
        finished.pop(number).discard()


def part_images(job: Job, images: int, most: int) -> int:
    """How many images to put in a part, so that each thread of the cluster gets several."""
    return max(1, min(most, -(-images // (_PARTS_PER_THREAD * job.cluster.threads))))


def write_table(
    job: Job, snapshot: Snapshot, output: Output, schema: Schema, make: Make[Images], tasks: Sequence[Images]
) -> Table:
    """Write the rows that `make` gives for each task's images."""
    table = Table(output.name, list(schema), 0, sum(map(len, tasks)), snapshot.manifest.version)
    beside = output.beside()
    job.stage("writing", table.images)
    try:
        with tempfile.TemporaryDirectory(prefix=TEMPORARY, dir=beside, ignore_cleanup_errors=True) as name:
            work, draft = partial(_write_part, make, schema, output.format), Path(name, "table")
            with open(draft, "wb") as file:
                output.format.join(schema, _parts(job, work, tasks, draft.parent, table), file)
            output.publish(draft)
    except OSError as error:
        raise Error(
            f"cannot write {output.name}: {error.strerror or error}; choose another ", Keyword("out")
        ) from error
    table.seconds = job.run.seconds
    job.report({"file": table.file, "rows": table.rows, "images": table.images})
    return table
