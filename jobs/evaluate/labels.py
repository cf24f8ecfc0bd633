"""Where the images' classes and the gallery come from."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.errors import Keyword, ReadError, UsageError
from regionmatch.index.io import Value, text_of
from regionmatch.index.sources import composed, not_utf8, read_table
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


def _from_pattern(images: NamedImages, pattern: str) -> list[str]:
    try:
        search = re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise UsageError(Keyword("labels"), f" regex:{pattern} is not a regular expression: {error}") from None
    if not search.groups:
        raise UsageError(Keyword("labels"), rf" regex:{pattern} needs a group round the label, as in 'regex:(obj\d+)_'")
    found = (search.search(composed(key.rpartition("/")[2])) for key in images.keys)
    texts = [(match and match[1]) or "" for match in found]
    if not any(texts):
        raise UsageError(
            Keyword("labels"), f" regex:{pattern} matches no file's name, such as {os.path.basename(images.keys[0])}"
        )
    return texts


def _from_attributes(images: NamedImages, names: str) -> list[str]:
    """An image's label is all its values together. It has none if one of them is absent."""
    columns = [name.strip() for name in names.split(",") if name.strip()]
    if not columns or not images.attribute:
        raise UsageError(Keyword("labels"), " needs attributes' names, as in 'attribute:gender,articleType'")
    rows = list(zip(*map(images.attribute, columns), strict=True))
    labels = {row: "" if None in row else " / ".join(map(_part, row)) for row in set(rows)}
    return [labels[row] for row in rows]


def _part(value: Value) -> str:
    text = text_of(value)
    return repr(text) if " / " in text else text


def _from_rows(images: NamedImages, rows: list[tuple[Name, str]], file: str) -> tuple[list[str], list[Miss]]:
    places, misses = find_images(images, [name for name, _ in rows], file)
    texts = [""] * len(images.keys)
    for place, (name, label) in zip(places, rows, strict=True):
        if place >= 0 and label:
            if texts[place] not in ("", label):
                where = f"{file}, line {name.line}" if name.line else file
                raise UsageError(f"{where}: {name.text!r} is labelled both {texts[place]!r} and {label!r}; keep one")
            texts[place] = label
    return texts, misses


def _table(images: NamedImages, file: str) -> list[tuple[Name, str]]:
    columns = {"image": IMAGE_HEADERS, "label": _LABEL_HEADERS}
    try:
        rows = read_table(file, columns, paths=["image"], roots=images.roots, headless=True)
        named = [(Name(row["image"], line), row["label"]) for line, row in rows]
    except ReadError as error:
        raise UsageError(
            Keyword("labels"), " takes folder, regex:PATTERN, attribute:COLUMN or a CSV file; ", error
        ) from None
    for name, label in named:
        if not_utf8(label):
            raise UsageError(f"{file}, line {name.line}: the label is not UTF-8; save the table as CSV UTF-8")
    # People type a label in many ways. Those that differ only in case or spacing are one, in the commonest spelling.
    spellings = {"": ""}  # A full stop alone, which statistics programs write for a gap, is no label either.
    for label, _ in Counter(label for _, label in named).most_common():
        spellings.setdefault(folded(label), label)
    return [(name, spellings[folded(label)]) for name, label in named]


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


def read_labels(images: NamedImages, source: LabelSource) -> Labels:
    """The classes by `folder`, `regex:PATTERN` or `attribute:A,B`, from a table's file, or from a mapping."""
    misses: list[Miss] = []
    if hasattr(source, "items"):  # A pandas Series too, whose gaps are NaN.
        pairs = ((name, "" if label is None or label != label else str(label)) for name, label in source.items())
        texts, misses = _from_rows(images, [(Name(str(name)), label) for name, label in pairs], "labels")
    elif not isinstance(source, str | os.PathLike):
        raise UsageError(
            "labels must be folder, regex:PATTERN, attribute:COLUMN, a CSV file or a mapping from images to labels"
        )
    elif isinstance(source, str) and (named := re.fullmatch(r"attributes?:(.*)", source, re.IGNORECASE | re.DOTALL)):
        texts = _from_attributes(images, named[1])
    elif not is_rule(source):
        texts, misses = _from_rows(images, _table(images, os.fspath(source)), os.fspath(source))
    elif ":" in str(source):
        texts = _from_pattern(images, composed(str(source).partition(":")[2]))
    else:
        texts = [key.rsplit("/", 2)[-2] for key in images.keys]
    spellings = {text: composed(text) for text in set(texts) - {""}}
    classes = sorted(set(spellings.values()))
    numbers = {name: number for number, name in enumerate(classes)}
    codes = np.array([numbers[spellings[text]] if text else -1 for text in texts], np.int32)
    return Labels(classes, codes, misses, _alike(classes)[:10])


def read_gallery(images: NamedImages, source: GallerySource) -> tuple[np.ndarray, list[Miss]]:
    """(images,) bool: the images that a file or a list names."""
    if isinstance(source, str | os.PathLike):
        file = os.fspath(source)
        try:
            rows = read_table(file, {"image": IMAGE_HEADERS}, paths=["image"], roots=images.roots, headless=True)
            names = [Name(row["image"], line) for line, row in rows]
        except ReadError as error:
            raise UsageError(Keyword("gallery"), " takes a file that lists images; ", error) from None
    else:
        file, names = "gallery", [Name(str(name)) for name in source]
    places, misses = find_images(images, names, file)
    return np.isin(np.arange(len(images.keys)), places), misses
