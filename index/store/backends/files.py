"""What a store needs from the place that holds its files."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from regionmatch.index.store.checksums import File

TEMPORARY = ".partial-"
"""How the name of a file begins until it is whole."""


class Listed(NamedTuple):
    """A file's name within the store, and when it was last written, in seconds by the store's own clock."""

    name: str
    size: int
    modified: float


class Files(Protocol):
    """Files named by relative paths. A confirmed absence is a `DamageError`, and any other fault a `StoreError`."""

    location: str

    def now(self) -> float:
        """The time by the clock that stamps the files, to within two seconds. This machine's if that is unknown."""

    def read(self, name: str) -> bytes:
        """A whole file, from the store itself."""

    def tag(self, name: str) -> str:
        """Text that changes whenever a file is replaced. It costs less than reading the file."""

    def map(self, wanted: Sequence[File]) -> list[np.ndarray]:
        """Read-only uint8 views, which stay valid if the files are deleted. Only their sizes are sure to be checked.

        While a view of one member of a pack is held, the other members can be mapped even if the pack is deleted.
        """

    def write(self, contents: Mapping[str, bytes]) -> None:
        """Write new files that never change, in any order. All of them survive a power cut once this returns."""

    def create(self, name: str, data: bytes) -> bool:
        """Write a file whole and durably, unless it exists. Of several callers exactly one gets True."""

    def replace(self, name: str, data: bytes) -> None:
        """Write a file so that readers see the old bytes or the new."""

    def delete(self, names: Sequence[str]) -> None:
        """Delete files, in order. Those that are gone already are no fault."""

    def sync(self, folder: str) -> None:
        """Make the replacements and deletions in a folder survive a power cut."""

    def series(self, name: Callable[[int], str], start: int) -> list[str]:
        """The names of numbered files from `start` on, or none. They may stop at the first missing number."""

    def names(self, folder: str) -> list[str]:
        """The files and folders directly in a folder, or none if it is absent."""

    def walk(self, folder: str) -> list[Listed]:
        """Every file below a folder, and every empty folder, whose name ends in a slash."""
