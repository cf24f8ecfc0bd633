"""The job that writes a row for each image: its key, id, attributes and colours."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Unpack

import numpy as np

from regionmatch.index.colours import colours_of
from regionmatch.index.io import TEXTS
from regionmatch.index.query import Where, conditions_of
from regionmatch.index.runtime import spelled_out
from regionmatch.index.store import Attributes, Location, Snapshot, attribute_dtypes, attributes_of, free_name, names_of
from regionmatch.jobs.core import Job, JobOptions, Piece, narrowed, pieces
from regionmatch.jobs.tables.formats import Field, Schema
from regionmatch.jobs.tables.writing import Output, Table, part_images, write_table

COLOURS = 5
"""How many of an image's colours are written."""

_PART_IMAGES = 16384
_OF_A_COLOUR = {"": TEXTS, "_hex": TEXTS, "_share": np.dtype(float)}


def _schema(snapshot: Snapshot) -> Schema:
    """An attribute keeps its name, and one of our columns that has the same gives way."""
    held = attributes_of(snapshot)
    colours = ["colour", *(f"colour_{number}" for number in range(2, COLOURS + 1))]
    return (
        {free_name(name, held.kinds): TEXTS for name in ("key", "id")}
        | held.dtypes
        | {free_name(name + end, held.kinds): dtype for name in colours for end, dtype in _OF_A_COLOUR.items()}
    )


def _fields(dtypes: Mapping[str, np.dtype], backdrop: bool, piece: Piece) -> list[Field]:
    snapshot, rows = piece.open()
    held, (keys, ids) = Attributes(snapshot, dtypes), names_of(snapshot, rows)
    fields = [Field(keys), Field(ids)]
    fields += [Field(held.column(name).tolist(rows)) for name in held.kinds]
    colours = colours_of(snapshot, rows, backdrop) if snapshot.profile.has_regions else [[]] * len(rows)
    for number in range(COLOURS):
        fields += map(Field, zip(*(it[number] if number < len(it) else (None,) * 3 for it in colours), strict=True))
    return fields


@spelled_out
def export(
    store: Location,
    out: str | os.PathLike[str],
    *,
    where: Where = None,
    backdrop: bool = False,
    **options: Unpack[JobOptions],
) -> Table:
    """Write a row for each image, with its key, id, attributes and five largest colours. It reads no source.

    out:      a path or `s3://` URL that ends in .csv or .parquet.
    where:    conditions on attributes. Only the images that meet them get a row.
    backdrop: count a plain backdrop among the colours.
    """
    output = Output.of(out)
    with Job("export", store, **options) as job:
        snapshot = job.read()
        output.check(job, snapshot)
        chosen, note = narrowed(job, snapshot, conditions_of(snapshot, where))
        make = partial(_fields, attribute_dtypes(snapshot.manifest.shards), bool(backdrop))
        tasks = list(pieces(chosen, part_images(job, chosen.images, _PART_IMAGES)))
        table = write_table(job, snapshot, output, _schema(snapshot), make, tasks)
        table.notes += filter(None, [note])
        return table
