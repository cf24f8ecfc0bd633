"""A small shop whose images, uploads and table change at random, and what its store says."""

import csv
import random

import numpy as np
import pyarrow
import pyarrow.parquet

import regionmatch as rm
from regionmatch.index.store import attributes_of
from tests.support.world import picture, put, snapshot

NAMES = [f"{folder}/{name}.png" for folder in ("a/x", "a/y", "b") for name in ("1", "2", "3", "Hat", "café", "30039")]
CELLS = [
    ["1", "2", "40", ""],
    ["1", "2.5", "NA"],
    ["7", "8", "9", "10", "11", "XL"],
    ["1,234", "2,345", "5,678"],
    ["true", "false", ""],
    ["2024-01-02", "03/04/2024", "25/12/2024"],
    ["2024-01-02", "2024-01-02 03:04"],
    ["Top hat", "Top hat", "top hat", "#N/A", "https://shop.example/a?token=hidden&b=1"],
    ["", "", "", "", "", "3"],
]
WAYS = [
    lambda path: path,
    lambda path: path.replace("/", "\\"),
    lambda path: path.rpartition("/")[2],
    lambda path: path.removesuffix(".png"),
    lambda path: path.removeprefix("a/").upper(),
    lambda path: path.rpartition("/")[2].removesuffix(".png").replace("30039", "30,039"),
    lambda path: f"P{NAMES.index(path)}",
]


class Shop:
    """With `vectors`, its table and its list are Parquet files that have them."""

    def __init__(self, top, seed, vectors=False):
        self.top, self.chance, self.vectors = top, random.Random(seed), vectors
        self.list = top / ("list.parquet" if vectors else "list.csv")
        self.options = {"profile": "neural", "set": "vectors=clip"} if vectors else {}
        put(top, {name: self.chance.randrange(20) for name in ["a/x/1.png", "b/2.png", *self.chance.sample(NAMES, 12)]})

    def files(self):
        return [name for name in NAMES if (self.top / name).exists()]

    def change(self):
        old, new = self.chance.choice(self.files()[1:-1]), self.chance.choice(NAMES)
        put(self.top, {self.chance.choice(NAMES[1:]): self.chance.choice([b"rubbish", *range(20, 24)])})
        if self.chance.random() < 0.5:
            (self.top / old).rename(self.top / new)
        paths = self.files()[:: self.chance.choice([2, 5])]
        self.write(self.list, {"url": paths, "id": [f"P{NAMES.index(path)}" for path in paths]})

    def write(self, path, columns):
        if self.vectors:
            columns["clip"] = [[1.0, self.chance.randrange(2), 3.0] for _ in next(iter(columns.values()))]
            pyarrow.parquet.write_table(pyarrow.table(columns), path, row_group_size=5)
        else:
            with open(path, "w", encoding="utf-8", newline="") as file:
                csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])

    def upload(self):
        """The arguments of a writer's `add`."""
        attributes = {self.chance.choice(["size", "Day", "own"]): self.chance.choice([4, 4.5, "M", "2024-05-06"])}
        vector = {"vector": [1, 2, self.chance.randrange(9)]} if self.vectors else {}
        return {
            "image": picture(self.chance.randrange(30, 40)),
            "id": f"P{self.chance.randrange(16, 20)}",
            "attributes": attributes,
        } | vector

    def table(self):
        chance, way = self.chance, self.chance.choice([WAYS[0], *WAYS])
        paths = [*chance.sample(NAMES, chance.choice([5, 16, 18])), *chance.choices(NAMES, k=3)]
        names = [(way if chance.random() < 0.8 else chance.choice(WAYS))(path) for path in paths]
        columns = {chance.choice(["file", "file", "sku", "id"]): [*names, f"{self.top}/b/2.png", "", "P19"]}
        more = {name: chance.choice(CELLS) for name in chance.sample(["size", "Size", "day", "price", "note"], 3)}
        more |= chance.choice([{}, {"id": [f"P{number}" for number in range(40)]}, {"Handle": ["", *"pqrstuvw"]}])
        columns = {name: chance.choices(cells, k=len(names) + 3) for name, cells in more.items()} | columns
        self.write(self.top / "table", columns)
        chosen = [name.upper() for name in more if name != "Size"] if chance.random() < 0.15 else None
        return {"attributes": self.top / "table", "columns": chosen}

    def command(self):
        sources = self.chance.choice([["a", "b"], ["a", "b"], ["a"], ["b"], ["a", self.list]])
        options = {"max_removed": self.chance.choice([0.5, 1, 1]), "dry_run": self.chance.random() < 0.1}
        options |= self.table() if self.chance.random() < 0.75 else {}
        return [self.top / source for source in sources], options | self.options


def outcome(sources, store, **options):
    """A run's report or its error, and then the store's version, its attributes, and what each image was given."""
    try:
        report = rm.build(sources, store, **options).json() | {"seconds": 0}
        if report["attributes"]:
            report["attributes"]["dropped"].sort()  # They come in the order of the shards that had them.
    except (rm.SourceError, rm.UsageError) as error:
        report = str(error)
    if not list(store.glob("manifests/*")):
        return report, None
    held = snapshot(store)
    attributes, columns = attributes_of(held), ["table_ids", *held.profile.given]
    rows = {
        held.key(row): (held.id(row), attributes.of(row), [str(held.column(it, np.array([row]))) for it in columns])
        for row in held.rows.tolist()
    }
    assert len(rows) == held.images
    return report, held.manifest.version, attributes.own, rows
