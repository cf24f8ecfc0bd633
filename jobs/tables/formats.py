"""CSV and Parquet, written in parts that are then joined."""

import io
from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any, BinaryIO, NamedTuple, Protocol

import numpy as np

from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.io import TEXTS, Value, csv_bytes, csv_cell, csv_lines, text_of

Schema = Mapping[str, np.dtype]
"""Each column's name and type. `TEXTS` is the type of text."""


class Field(NamedTuple):
    """One column of a part: its `values`, with None for a gap. With `places`, row i has `values[places[i]]`."""

    values: Sequence[Value | None]
    places: np.ndarray | None = None


class Format(Protocol):
    def part(self, schema: Schema, fields: Sequence[Field]) -> bytes:
        """The bytes of some rows."""

    def join(self, schema: Schema, parts: Iterable[bytes], file: BinaryIO) -> None:
        """Write a whole file, holding one part at a time."""


def _cell(value: Value | None) -> str:
    return "" if value is None else csv_cell(value if type(value) in (str, int, float) else text_of(value))


class Csv:
    def part(self, schema: Schema, fields: Sequence[Field]) -> bytes:
        columns = []
        for values, places in fields:
            cells = list(map(_cell, values))  # A value that many rows share is spelled only once.
            columns.append(cells if places is None else np.array(cells, TEXTS)[places].tolist())
        return csv_lines(zip(*columns, strict=True))

    def join(self, schema: Schema, parts: Iterable[bytes], file: BinaryIO) -> None:
        file.write(csv_bytes([], list(schema)))
        file.writelines(parts)


def _unicode(text: Any) -> Any:
    r"""Parquet's text must be UTF-8, so a byte of a file's name that is not becomes an escape such as `\xe9`."""
    if text is None or text.isascii():
        return text
    return text.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


class Parquet:
    def _arrow(self, schema: Schema) -> Any:
        import pyarrow

        types = (pyarrow.string() if it == TEXTS else pyarrow.from_numpy_dtype(it) for it in schema.values())
        return pyarrow.schema(zip(map(_unicode, schema), types, strict=True))

    def part(self, schema: Schema, fields: Sequence[Field]) -> bytes:
        import pyarrow.parquet

        arrow, arrays, buffer = self._arrow(schema), [], io.BytesIO()
        for (values, places), dtype, kind in zip(fields, schema.values(), arrow.types, strict=True):
            array = pyarrow.array(list(map(_unicode, values)) if dtype == TEXTS else values, kind)
            arrays.append(array if places is None else array.take(places))
        pyarrow.parquet.write_table(pyarrow.table(arrays, schema=arrow), buffer)
        return buffer.getvalue()

    def join(self, schema: Schema, parts: Iterable[bytes], file: BinaryIO) -> None:
        import pyarrow.parquet

        arrow = self._arrow(schema)
        with pyarrow.parquet.ParquetWriter(file, arrow) as writer:
            for part in parts:
                rows = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(part)).read(use_threads=False)
                writer.write_table(rows.cast(arrow))


def require_pyarrow() -> None:
    if not find_spec("pyarrow"):
        raise UsageError("Parquet needs pyarrow: pip install pyarrow, or write a .csv file")


def format_of(name: str) -> Format:
    """The format that a file's name asks for."""
    if name.lower().endswith(".csv"):
        return Csv()
    if name.lower().endswith(".parquet"):
        require_pyarrow()
        return Parquet()
    raise UsageError(Keyword("out"), f" takes a file that ends in .csv or .parquet, not {name!r}")
