"""Where tasks leave large results for later tasks, or for the job, so that the job's process holds only their names."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from regionmatch.index.errors import StoreError
from regionmatch.index.store import File, Store, maker, unique_name
from regionmatch.index.store.backends import map_file

PARTS = "parts"
"""The folder in a store."""


@dataclass(frozen=True)
class Part:
    """Bytes that a task has left in a folder or a store. If there was no such place, `place` is the bytes."""

    place: Path | Store | bytes = field(compare=False)
    file: File

    @property
    def is_shared(self) -> bool:
        """Whether a task can name it without carrying its bytes."""
        return not isinstance(self.place, bytes)

    def read(self) -> bytes:
        if isinstance(self.place, Store):
            self.file.check(data := self.place.files.read(self.file.name))
            return data
        return self.place if isinstance(self.place, bytes) else (self.place / self.file.name).read_bytes()

    def map(self) -> np.ndarray:
        """The bytes as a read-only array, which takes no memory of the process's own."""
        if isinstance(self.place, Store):
            return self.place.files.map([self.file])[0]
        if isinstance(self.place, bytes):
            return np.frombuffer(self.place, np.uint8)
        return map_file(self.place / self.file.name)

    def discard(self) -> None:
        """Free its room in a folder. The parts in a store are deleted together, by `Scratch.clear`."""
        if isinstance(self.place, Path):
            (self.place / self.file.name).unlink(missing_ok=True)


class Scratch(NamedTuple):
    """A place that a run's workers share: a folder if they are local, or else the store, if that can be written."""

    place: Path | Store | None
    run: str

    def put(self, data: bytes) -> Part:
        name = unique_name(self.run)
        with suppress(OSError, StoreError):
            if isinstance(self.place, Store):
                self.place.files.write({f"{PARTS}/{name}": data})
                return Part(self.place, File.of(f"{PARTS}/{name}", data))
            if self.place:
                (self.place / name).write_bytes(data)
                return Part(self.place, File.of(name, data))
        return Part(bytes(data), File.of(name, data))

    def clear(self) -> None:
        """Delete the run's parts from the store. The next sweep takes any that stay."""
        if isinstance(self.place, Store):
            with suppress(StoreError):
                files = self.place.files
                files.delete([f"{PARTS}/{name}" for name in files.names(PARTS) if maker(name) == self.run])
