"""Writing to a folder of uploads. It changes before the store does, so `index` can finish any change."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

from regionmatch.index.errors import DamageError, StoreError
from regionmatch.index.sources import (
    MARKER,
    REMOVING,
    Entries,
    Roots,
    UploadRecord,
    cause,
    locate,
    look_up,
    new_image_name,
    record_beside,
    record_name,
    removal_note,
)
from regionmatch.index.store import Snapshot
from regionmatch.index.store.backends import TEMPORARY, open_files
from regionmatch.jobs.live.changes import Addition, Change

_THREADS = 16  # A disk syncs many files in about the time of one, and so does S3.
_LEFT_OVER_SECONDS = 86400


class UploadFolder:
    """The source at `location`. It writes and deletes only the files that `sources/uploads.py` names."""

    def __init__(self, location: str, roots: Roots) -> None:
        self.location, self._roots = location, roots
        self._files = open_files(locate(location, roots))
        self._threads = ThreadPoolExecutor(_THREADS, "regionmatch-uploads")

    def prepare(self, in_use: bool) -> None:
        """Make the folder, unless the store has images there: then it is probably just not mounted."""
        if MARKER not in self._files.names(""):
            if in_use:
                raise StoreError(
                    f"the store has uploads at {self._files.location}, which is not there; mount it, "
                    "or run `regionmatch relocate` or `regionmatch forget` on it"
                )
            self._files.create(MARKER, b'{"uploads": 1}\n')

    def close(self) -> None:
        self._threads.shutdown()

    def key(self, record: UploadRecord) -> str:
        return f"{self.location}/{record.image}"

    def _read(self, name: str) -> UploadRecord | None:
        with suppress(DamageError):
            return UploadRecord.load(self._files.read(name))
        return None

    def record(self, id: str) -> UploadRecord | None:
        return self._read(record_name(id))

    def write_image(self, addition: Addition) -> Future[None]:
        """Begin to write an image. It means nothing until a record names it."""
        return self._threads.submit(self._files.write, {addition.record.image: addition.data})

    @contextmanager
    def saving(self, changes: Iterable[Change]) -> Iterator[None]:
        """Write or delete the records of some ids while the block runs. They are durable once it ends."""
        saves = [self._threads.submit(self._save, change) for change in changes]
        try:
            yield
        finally:
            wait(saves)
        for save in saves:
            save.result()
        if saves:
            self._files.sync("records")

    def _save(self, change: Change) -> None:
        if change.addition:
            self._files.replace(record_name(change.id), change.addition.record.dump())
        else:
            self._files.replace(removal_note(record_name(change.id)), b"")
            self._files.delete([record_name(change.id)])

    def undone(self, changes: Mapping[str, Change]) -> dict[str, Change]:
        """The saved changes that another writer has undone. It may delete their images, so they get new ones."""
        records = self._threads.map(self.record, changes)
        undone = {
            id: change._replace(addition=change.addition and _renamed(change.addition))
            for (id, change), record in zip(changes.items(), records, strict=True)
            if (record and record.image) != (change.addition and change.addition.record.image)
        }
        for writing in [self.write_image(change.addition) for change in undone.values() if change.addition]:
            writing.result()
        return undone

    def entries(self, records: list[UploadRecord]) -> Entries:
        """Some saved images, as a listing gives them. One that another writer has deleted has size −1."""
        keys = list(map(self.key, records))
        try:
            rows = look_up(keys, self._roots)
        except OSError as error:
            raise StoreError(f"cannot look for the uploads at {self._files.location}: {cause(error)}") from error
        entries = Entries.of(rows.get(key, (key, -1, 0, -1)) for key in keys)
        return entries._replace(ids=[record.id for record in records])

    def discard(self, keys: Iterable[str], removed: Iterable[str] = ()) -> None:
        """Delete some images, and the notes of the `removed` ids. If that fails, `clear_left_over` takes them later."""
        names = (key.removeprefix(f"{self.location}/") for key in keys)
        notes = [removal_note(record_name(id)) for id in removed]
        with suppress(StoreError):
            self._files.delete([name for name in names if record_beside(name)] + notes)

    def clear_left_over(self, newest: Snapshot) -> None:
        """Delete what killed writers left over a day ago: images with no record or row, notes, and half records."""
        files, before = self._files, self._files.now() - _LEFT_OVER_SECONDS
        stored = set(map(newest.key, newest.under(self.location).tolist()))
        names = [file.name for file in files.walk("images") if file.modified < before]
        unused = ((name, record_beside(name)) for name in names if f"{self.location}/{name}" not in stored)
        doomed = [name for name, at in unused if at and not ((record := self._read(at)) and record.image == name)]
        old = (file.name for file in files.walk("records") if file.modified < before)
        files.delete(doomed + [it for it in old if it.startswith(f"records/{TEMPORARY}") or it.endswith(REMOVING)])


def _renamed(addition: Addition) -> Addition:
    record = addition.record
    return addition._replace(record=record._replace(image=new_image_name(record.id, record.image.rpartition(".")[2])))
