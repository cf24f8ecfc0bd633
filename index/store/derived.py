"""What a manifest says of the prefilter, whose files are derived from the shards."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from regionmatch.index.store.checksums import File

PREFILTER_REVISION = 3
"""Raise it when the prefilter's files change their layout or meaning. They are derived, so `FORMAT` can stay."""

READABLE_REVISIONS = 1, 2, PREFILTER_REVISION
"""Searches can use these. Revision 1 embeds queries as it does stored images, and 1 and 2 have fast-scan indexes."""

FEWEST_IMAGES = 500
"""A smaller store has no prefilter."""


class IndexFile(NamedTuple):
    """One faiss index. Its ids number the rows of `shards`, which maps their names to their rows, in order."""

    file: File
    shards: dict[str, int]


class BoxEntry(NamedTuple):
    """The words by which searches for a part pick their candidates, and how well that was found to work.

    breadth:    a search among n images asks for breadth · n^0.6 candidates.
    checked_at: the prefilter's own `checked_at`, when `recall` was measured.
    """

    words: File
    breadth: float = 3.2
    recall: float = 0.0
    checked_at: int | None = None

    def candidates(self, images: int, wider: int = 1) -> int:
        return int(self.breadth * wider * images**0.6) + 1


@dataclass(frozen=True)
class PrefilterEntry:
    """The prefilter's files, how searches should use it, and how well that was found to work.

    trained_on: the store's size when the model was trained.
    added:      how many images have come since. Whatever adds images must raise it.
    candidates, probes: how many images a search asks for, and how many lists it visits, at that size.
    recall:     the share of the true ten nearest that searches found in the last check.
    revision:   that of the files' layout. A release that has another trains again, and may scan until then.
    calibrated_at, checked_at: `changes` at the last calibration and the last check. Format 1 had no checks.
    widened:    the share of searches that needed more than `candidates`, just after the training.
    boxes:      None in format 1, and for a profile whose regions have no words.
    """

    model: File
    parts: list[IndexFile]
    trained_on: int
    added: int = 0
    candidates: int = 0
    probes: int = 0
    recall: float = 0.0
    revision: int = 1
    calibrated_at: int = 0
    checked_at: int | None = None
    widened: float = 0.0
    boxes: BoxEntry | None = None

    def changes(self, images: int) -> int:
        """How many images have been added or removed since the training, if the store now has `images`."""
        return self.added + abs(self.trained_on + self.added - images)

    def growth(self, images: int) -> float:
        return max(1.0, images / self.trained_on)

    def reach(self, images: int, wider: int = 1) -> tuple[int, int]:
        """The candidates and the lists for a search that takes `wider` times the usual candidates, and its own row."""
        return int(self.candidates * wider * self.growth(images)) + 1, int(self.probes * wider**0.5)

    def files(self) -> list[File]:
        return [self.model, *(part.file for part in self.parts), *([self.boxes.words] if self.boxes else [])]

    @classmethod
    def load(cls, fields: dict[str, Any]) -> "PrefilterEntry":
        parts = [IndexFile(File(*file), shards) for file, shards in fields["parts"]]
        fields = fields | {"model": File(*fields["model"]), "parts": parts}
        if boxes := fields.get("boxes"):
            fields["boxes"] = BoxEntry(File(*boxes[0]), *boxes[1:])
        return cls(**fields)
