"""Reading a version's attributes: a whole column for a filter, or one image's for a hit.

What is worked out for a shard stays in its `cache`, so a new version pays only for its new shards.
"""

import os
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from regionmatch.index.io import TEXTS, Cells, Kind, Value, find_name, kind_of
from regionmatch.index.store.facts import Facts, built_in_rows, built_in_values
from regionmatch.index.store.schema import ATTRIBUTE, BUILT_IN, attribute_dtypes, free_name
from regionmatch.index.store.shard import ATTRIBUTES, Shard, Texts, map_arrays
from regionmatch.index.store.snapshot import Snapshot

_FEW_TEXTS = 1024  # A shard's distinct values are all decoded for its first hit, unless there are more than this.
_MANY_TEXTS = 2_000_000  # In all the shards. A vocabulary takes about 150 bytes for each.
_SOUGHT_TEXTS = 64  # For more than this, decoding a shard's values is quicker than a binary search for each.

Wanted = Collection[str] | Callable[[str], bool]
_Getter = Callable[[int], Value]


class Vocabulary:
    """An attribute's distinct texts, each with a code. It only grows, so that versions can share it and their codes."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.codes: dict[str, int] = {}
        self._locks: dict[int, threading.Lock] = {}  # By process, since a fork may copy one that is held.

    def add(self, texts: list[str]) -> np.ndarray:
        """Each text's code. That of "" is −1."""
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            news = [text for text in dict.fromkeys(texts) if text and text not in self.codes]
            self.texts += news
            self.codes.update(zip(news, range(len(self.codes), len(self.texts)), strict=True))
        return np.array([self.codes.get(text, -1) for text in texts], np.int32)


class Attribute(NamedTuple):
    """One attribute of every row of a version, removed rows too.

    values: as in `Cells`, but text is int32 codes into `texts`, and −1 where it is absent.
    """

    kind: Kind
    values: np.ndarray
    present: np.ndarray
    vocabulary: Vocabulary

    @property
    def texts(self) -> list[str]:
        """The distinct values, in no order. Some may belong only to other versions."""
        return self.vocabulary.texts

    def code(self, text: str) -> int | None:
        return self.vocabulary.codes.get(text)

    def cells(self, rows: np.ndarray) -> Cells:
        """The values of some rows. The row −1 gives an absent one."""
        taken = Cells(self.values, self.present).take(rows)
        if self.kind != "text":
            return taken
        codes, places = np.unique(np.where(taken.present, taken.values, -1), return_inverse=True)
        texts = [self.texts[code] if code >= 0 else "" for code in codes.tolist()]
        return Cells(np.array(texts, TEXTS)[places], taken.present)

    def tolist(self, rows: np.ndarray) -> list[Value | None]:
        return self.cells(rows).tolist()


def _cells(shard: Shard, column: str) -> Cells:
    """A shard's values of a built-in attribute, or in an attribute's column."""
    if column in BUILT_IN:
        values = built_in_values(shard, column)
        return Cells(values, ~np.isnat(values) if values.dtype.kind == "M" else values > 0)
    if column not in shard.columns:
        return Cells.absent(shard.entry.rows)
    return Cells(shard.array(column), ~shard.missing(column))


def _typed(shard: Shard, column: str, dtype: np.dtype) -> Cells:
    if (key := ("cells", column, dtype)) not in shard.cache:
        shard.cache[key] = _cells(shard, column).astype(dtype)
    return shard.cache[key]


def _holds_text(shard: Shard, column: str) -> bool:
    return column in shard.columns and shard.columns[column].dtype == TEXTS


def _codes(shard: Shard, column: str, vocabulary: Vocabulary) -> np.ndarray:
    known, codes = shard.cache.get(("codes", column), (None, None))
    if known is not vocabulary:
        if _holds_text(shard, column):
            own, texts = shard.coded(column)
            codes = vocabulary.add(texts.all())[own]
        else:
            codes = vocabulary.add(_typed(shard, column, TEXTS).values.tolist())
        shard.cache["codes", column] = vocabulary, codes
    return codes


def _coded(shard: Shard, column: str) -> tuple[np.ndarray, Texts]:
    if (key := ("coded", column)) not in shard.cache:
        shard.cache[key] = shard.coded(column)
    return shard.cache[key]


def _places(texts: Texts, wanted: Wanted) -> list[int]:
    """Where the wanted ones are among some texts that are in order."""
    if callable(wanted) or len(wanted) > _SOUGHT_TEXTS:
        return list(compress(range(len(texts)), map(wanted if callable(wanted) else wanted.__contains__, texts.all())))
    return [at for text in wanted if (at := bisect_left(texts, text)) < len(texts) and texts[at] == text]


def _wanted_codes(shard: Shard, column: str, vocabulary: Vocabulary, wanted: Wanted) -> np.ndarray:
    """As `_codes`, but a text that is not wanted may have −1 too."""
    if not _holds_text(shard, column):
        return vocabulary.add(_typed(shard, column, TEXTS).values.tolist())
    own, texts = _coded(shard, column)
    codes, places = np.full(len(texts), -1, np.int32), _places(texts, wanted)
    codes[places] = vocabulary.add([texts[at] for at in places])
    return codes[own]


def _getter(shard: Shard, column: str, dtype: np.dtype) -> tuple[_Getter, Callable[[int], bool] | None] | None:
    """Functions of a row's place: its value, and whether it has one unless every row has. None if no row has."""
    if (key := ("getter", column, dtype)) not in shard.cache:
        if _holds_text(shard, column):
            (own, texts), present = shard.coded(column), ~shard.missing(column)
            code, decoded = own.item, texts.all() if len(texts) <= _FEW_TEXTS else texts
            shard.cache[key] = (lambda place: decoded[code(place)]), None if present.all() else present.item
        else:
            values, present = _typed(shard, column, dtype)
            shard.cache[key] = (values.item, None if present.all() else present.item) if present.any() else None
    return shard.cache[key]


class Copied:
    """Some images' `own` attributes, if the store has any, and the `records` of their `Facts`."""

    def __init__(self, own: list[dict[str, Value]], built_in: tuple[str, ...], records: np.ndarray) -> None:
        self._own, self._built_in, self.records = own, built_in, records
        self._decoded: list[dict[str, Value]] = []

    def decoded(self) -> list[dict[str, Value]]:
        """Each image's attributes. The absent ones are left out."""
        if not self._decoded:
            named = (zip(self._built_in, row, strict=True) for row in built_in_rows(self.records))
            present = [{name: value for name, value in pairs if value} for pairs in named]
            self._decoded = [own | more for own, more in zip(self._own, present, strict=True)] if self._own else present
        return self._decoded


class Attributes:
    """The attributes of one version. Threads may share it.

    own:    the name and the kind of each attribute that a table or an upload gave.
    kinds:  those, and then the built-in ones.
    dtypes: the type of each. A snapshot of a few shards can be read in the types that were `given` to the whole store.
    """

    def __init__(self, snapshot: Snapshot, given: Mapping[str, np.dtype] | None = None) -> None:
        self._shards, self._firsts, self._live = snapshot.shards, snapshot.starts.tolist(), snapshot.live
        own = attribute_dtypes(snapshot.manifest.shards) if given is None else given
        self._stored = {name: (ATTRIBUTE + name, dtype) for name, dtype in own.items()}
        self._stored |= {free_name(name, own): (name, dtype) for name, dtype in BUILT_IN.items()}
        self.dtypes = {name: dtype for name, (_, dtype) in self._stored.items()}
        self.kinds = {name: kind_of(dtype) for name, dtype in self.dtypes.items()}
        self.own = {name: self.kinds[name] for name in own}
        self._facts, self._built_in = Facts(self._shards, snapshot.starts), tuple(self._stored)[len(own) :]
        self._columns: dict[str, Attribute] = {}
        self._counts: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self._getters: dict[int, list[tuple[str, _Getter, Callable[[int], bool] | None]]] = {}

    def named(self, name: str) -> str:
        """An attribute's name as the store spells it."""
        return name if name in self.kinds else find_name(name, self.kinds, "the store has no attribute")

    def column(self, name: str) -> Attribute:
        if (name := self.named(name)) not in self._columns:
            self._columns[name] = self._whole(*self._stored[name])
        return self._columns[name]

    def has_many_texts(self, name: str) -> bool:
        """Whether an attribute has so many values that `column` would take much memory, as a product's name may."""
        column = self._stored[name := self.named(name)][0]
        if name in self._columns or len(self._live) <= _MANY_TEXTS:
            return False
        map_arrays(shards := [shard for shard in self._shards if _holds_text(shard, column)], [column])
        return sum(len(_coded(shard, column)[1]) for shard in shards) > _MANY_TEXTS

    def column_for(self, name: str, wanted: Wanted) -> Attribute:
        """A text attribute's `column`. If it `has_many_texts`, those that are not `wanted` may have no code."""
        if not self.has_many_texts(name):
            return self.column(name)
        column, vocabulary = self._stored[self.named(name)][0], Vocabulary()
        codes = np.concatenate([_wanted_codes(shard, column, vocabulary, wanted) for shard in self._shards])
        return Attribute("text", codes, ~np.concatenate([it.missing(column) for it in self._shards]), vocabulary)

    def _whole(self, column: str, dtype: np.dtype) -> Attribute:
        map_arrays(self._shards, [column, "files"] if column in BUILT_IN else [column])
        if dtype != TEXTS:
            parts = [Cells.absent(0, dtype), *(_typed(shard, column, dtype) for shard in self._shards)]
            values, present = map(np.concatenate, zip(*parts, strict=True))
            return Attribute(kind_of(dtype), values, present, Vocabulary())
        earlier = (shard.cache["codes", column][0] for shard in self._shards if ("codes", column) in shard.cache)
        vocabulary = next(earlier, None) or Vocabulary()
        codes = np.concatenate([_codes(shard, column, vocabulary) for shard in self._shards])
        return Attribute("text", codes, codes >= 0, vocabulary)

    def _getters_of(self, number: int) -> list[tuple[str, _Getter, Callable[[int], bool] | None]]:
        shard = self._shards[number]
        map_arrays([shard], [ATTRIBUTES])
        held = ((name, it) for name, it in self._stored.items() if name in self.own and it[0] in shard.columns)
        self._getters[number] = [(name, *getter) for name, it in held if (getter := _getter(shard, *it))]
        return self._getters[number]

    def _own_of(self, row: int) -> dict[str, Value]:
        number = bisect_right(self._firsts, row) - 1
        at, found = row - self._firsts[number], {}
        for name, value, has in self._getters.get(number) or self._getters_of(number):
            if has is None or has(at):
                found[name] = value(at)
        return found

    def copied(self, rows: np.ndarray) -> Copied:
        """Some images' attributes, in a form that does not keep the store open."""
        return Copied(
            list(map(self._own_of, rows.tolist())) if self.own else [], self._built_in, self._facts.records(rows)
        )

    def of(self, row: int) -> dict[str, Value]:
        """One image's attributes. The absent ones are left out."""
        return self.copied(np.array([row], np.int64)).decoded()[0]

    def commonest(self, name: str, count: int = 20) -> list[tuple[Value, int]]:
        """An attribute's commonest values, each with its number of images."""
        column = self.column(name)
        if name not in self._counts:
            values, counts = np.unique(column.values[column.present & self._live], return_counts=True)
            order = np.argsort(-counts, kind="stable")
            self._counts[name] = values[order], counts[order]
        top, images = (part[:count].tolist() for part in self._counts[name])
        return list(zip([column.texts[code] for code in top] if column.kind == "text" else top, images, strict=True))


def attributes_of(snapshot: Snapshot) -> Attributes:
    return snapshot.once(Attributes)
