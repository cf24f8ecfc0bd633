"""What a manifest says of the prefilter, whose files are derived from the shards."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from regionmatch.index.store.checksums import File

PREFILTER_REVISION = 1
"""Raise it when the prefilter's files change their layout or meaning. They are derived, so `FORMAT` can stay."""


class IndexFile(NamedTuple):
    """One faiss index. Its ids number the rows of `shards`, which maps their names to their rows, in order."""

    file: File
    shards: dict[str, int]


@dataclass(frozen=True)
class PrefilterEntry:
    """The prefilter's files, and what its calibration found.

    trained_on: the store's size when the model was trained.
    added:      how many rows have come since.
    candidates, probes: how many images to rerank, and lists to visit, for `recall` of the exhaustive top 10.
    revision:   that of the files' layout. A release that has another searches by scanning, and trains again.
    """

    model: File
    parts: list[IndexFile]
    trained_on: int
    added: int = 0
    candidates: int = 0
    probes: int = 0
    recall: float = 0.0
    revision: int = 1

    def files(self) -> list[File]:
        return [self.model, *(part.file for part in self.parts)]

    @classmethod
    def load(cls, fields: dict[str, Any]) -> "PrefilterEntry":
        parts = [IndexFile(File(*file), shards) for file, shards in fields["parts"]]
        return cls(**fields | {"model": File(*fields["model"]), "parts": parts})
