"""Where the images' classes and the gallery come from."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.errors import Keyword, ReadError, UsageError
from regionmatch.index.io import Value, text_of
from regionmatch.index.sources import Roots, composed, not_utf8, read_table
from regionmatch.jobs.evaluate.names import IMAGE_HEADERS, Miss, Name, NamedImages, find_images, folded

LabelSource = str | os.PathLike[str] | Mapping[Any, Any]
GallerySource = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_LABEL_HEADERS = ["label", "class", "category", "labels", "class name", "class label", "label name", "class id"]
_LABEL_HEADERS += ["target", "tag", "group", "object", "product", "type"]


class Labels(NamedTuple):
    """The classes' names in order, and `codes` (images,) int32: each image's class, or −1."""

    classes: list[str]
    codes: np.ndarray
    misses: list[Miss]
    notes: list[str]


class Listed(NamedTuple):
    """The rows of a table, a mapping or a list: each one's image and label. `file` is its name in messages."""

    file: str
    names: list[Name]
    labels: list[str]


def _from_pattern(images: NamedImages, pattern: str) -> Iterator[str]:
    try:
        search = re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise UsageError(Keyword("labels"), f" regex:{pattern} is not a regular expression: {error}") from None
    if not search.groups:
        raise UsageError(Keyword("labels"), rf" regex:{pattern} needs a group round the label, as in 'regex:(obj\d+)_'")

    def label(key: str) -> str:
        return ((match := search.search(composed(key.rpartition("/")[2]))) and match[1]) or ""

    if not any(map(label, images.keys)):
        raise UsageError(
            Keyword("labels"), f" regex:{pattern} matches no file's name, such as {os.path.basename(images.keys[0])}"
        )
    return map(label, images.keys)


def _from_attributes(images: NamedImages, names: str) -> Iterator[str]:
    """An image's label is all its values together. It has none if one of them is absent."""
    columns = [name.strip() for name in names.split(",") if name.strip()]
    if not columns or not images.attribute:
        raise UsageError(Keyword("labels"), " needs attributes' names, as in 'attribute:gender,articleType'")
    label = cache(lambda row: "" if None in row else " / ".join(map(_part, row)))
    return map(label, zip(*map(images.attribute, columns), strict=True))


def _part(value: Value) -> str:
    text = text_of(value)
    return repr(text) if " / " in text else text


def _from_rows(images: NamedImages, rows: Listed) -> tuple[Iterator[str], list[Miss]]:
    places, misses = find_images(images, rows.names, rows.file)
    texts: dict[int, str] = {}
    for place, name, label in zip(places, rows.names, rows.labels, strict=True):
        if place >= 0 and label and texts.setdefault(place, label) != label:
            where = f"{rows.file}, line {name.line}" if name.line else rows.file
            raise UsageError(f"{where}: {name.text!r} is labelled both {texts[place]!r} and {label!r}; keep one")
    return (texts.get(place, "") for place in range(len(images.keys))), misses


def _table(file: str, roots: Roots) -> Listed:
    columns = {"image": IMAGE_HEADERS, "label": _LABEL_HEADERS}
    names, labels = [], []
    try:
        for line, row in read_table(file, columns, paths=["image"], roots=roots, headless=True):
            names.append(Name(row["image"], line))
            labels.append(row["label"])
    except ReadError as error:
        raise UsageError(
            Keyword("labels"), " takes folder, regex:PATTERN, attribute:COLUMN or a CSV file; ", error
        ) from None
    for name, label in zip(names, labels, strict=True):
        if not_utf8(label):
            raise UsageError(f"{file}, line {name.line}: the label is not UTF-8; save the table as CSV UTF-8")
    # People type a label in many ways. Those that differ only in case or spacing are one, in the commonest spelling.
    spellings = {"": ""}  # A full stop alone, which statistics programs write for a gap, is no label either.
    meant = {label: spellings.setdefault(folded(label), label) for label, _ in Counter(labels).most_common()}
    return Listed(file, names, [meant[label] for label in labels])


def _alike(classes: list[str]) -> list[str]:
    first: dict[str, str] = {}
    return [
        f"the labels {other!r} and {name!r} count as two classes"
        for name in classes
        if (other := first.setdefault(folded(name), name)) != name
    ]


def is_rule(source: object) -> bool:
    """Whether labels come from the images' paths, by `folder` or `regex:PATTERN`."""
    return isinstance(source, str) and bool(re.match(r"\s*folders?\s*$|regex:", source, re.IGNORECASE))


def _attributes_in(source: str) -> str | None:
    return named[1] if (named := re.fullmatch(r"attributes?:(.*)", source, re.IGNORECASE | re.DOTALL)) else None


def load_labels(source: LabelSource, roots: Roots) -> str | Listed:
    """The rows of a table's file or of a mapping, since workers may not see those. Any other source stays as it is."""
    if hasattr(source, "items"):  # A pandas Series too, whose gaps are NaN.
        pairs = list(source.items())
        labels = ["" if label is None or label != label else str(label) for _, label in pairs]
        return Listed("labels", [Name(str(name)) for name, _ in pairs], labels)
    if not isinstance(source, str | os.PathLike):
        raise UsageError(
            "labels must be folder, regex:PATTERN, attribute:COLUMN, a CSV file or a mapping from images to labels"
        )
    if isinstance(source, str) and (is_rule(source) or _attributes_in(source) is not None):
        return source
    return _table(os.fspath(source), roots)


def read_labels(images: NamedImages, source: str | Listed) -> Labels:
    """The classes by `folder`, `regex:PATTERN` or `attribute:A,B`, or from the rows that `load_labels` gave."""
    misses: list[Miss] = []
    if isinstance(source, Listed):
        texts, misses = _from_rows(images, source)
    elif (names := _attributes_in(source)) is not None:
        texts = _from_attributes(images, names)
    elif ":" in source:
        texts = _from_pattern(images, composed(source.partition(":")[2]))
    else:
        texts = (key.rsplit("/", 2)[-2] for key in images.keys)
    seen = defaultdict[str, int](count().__next__)
    places = np.fromiter(map(seen.__getitem__, texts), np.int32, len(images.keys))
    classes = sorted({composed(text) for text in seen if text})
    numbers = {name: number for number, name in enumerate(classes)}
    codes = np.array([numbers[composed(text)] if text else -1 for text in seen], np.int32)[places]
    return Labels(classes, codes, misses, _alike(classes)[:10])


def load_gallery(source: GallerySource, roots: Roots) -> Listed:
    """The rows of a file or a list of images."""
    if not isinstance(source, str | os.PathLike):
        return Listed("gallery", [Name(str(name)) for name in source], [])
    try:
        rows = read_table(os.fspath(source), {"image": IMAGE_HEADERS}, paths=["image"], roots=roots, headless=True)
        return Listed(os.fspath(source), [Name(row["image"], line) for line, row in rows], [])
    except ReadError as error:
        raise UsageError(Keyword("gallery"), " takes a file that lists images; ", error) from None


def read_gallery(images: NamedImages, rows: Listed) -> tuple[np.ndarray, list[Miss]]:
    """(images,) bool: the images that some rows name."""
    places, misses = find_images(images, rows.names, rows.file)
    named = np.zeros(len(images.keys) + 1, bool)
    named[places] = True
    return named[:-1], misses
