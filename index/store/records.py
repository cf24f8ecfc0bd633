"""What attributes may be stored, and turning those of single images into columns."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from regionmatch.index.errors import UsageError
from regionmatch.index.io import Cells, JsonValue, Kind, Value, as_kind, json_value, plain_value, tidy
from regionmatch.index.redaction import without_secrets
from regionmatch.index.store.schema import respelt

MOST_ATTRIBUTES = 100
LONGEST_NAME = 200
LONGEST_TEXT = 32_767  # What a spreadsheet's cell can hold.

_NOT_TEXT = re.compile(r"[\0\ud800-\udfff]")
_NEXT_URL = re.compile(r"([,;|]?\s|[,;|])(?=https?://)")


def check_names(names: Collection[str]) -> None:
    """Refuse names that a store cannot have as its attributes."""
    if len(names) > MOST_ATTRIBUTES:
        raise UsageError(f"that makes {len(names):,} attributes, and a store can have {MOST_ATTRIBUTES}")
    for name in names:
        if not 0 < len(name) <= LONGEST_NAME or _NOT_TEXT.search(name):
            raise UsageError(f"an attribute's name must be text of 1 to {LONGEST_NAME} characters, not {name[:60]!r}")


def stored_text(text: str) -> str:
    """Text as it may be stored. Each URL in it loses its login and its signature."""
    if len(text) > LONGEST_TEXT:
        raise UsageError(f"it has {len(text):,} characters, and an attribute can have {LONGEST_TEXT:,}")
    if _NOT_TEXT.search(text):
        raise UsageError("it holds a zero byte, or is not UTF-8")
    return "".join(map(without_secrets, _NEXT_URL.split(text))) if "://" in text else text


def checked_attributes(given: object, kinds: Mapping[str, Kind]) -> dict[str, JsonValue]:
    """One image's attributes as JSON values, in the `kinds` that the store has. Absent ones are left out.

    `id` is left out too, since an id is not an attribute.
    """
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise UsageError('attributes must map names to values, as {"gender": "Men"} does')
    record, named = {}, dict(zip(respelt(list(map(tidy, given)), kinds), given.values(), strict=True))
    check_names({*kinds, *named})
    for name, value in named.items():
        try:
            if name.casefold() != "id" and (plain := plain_value(value)) is not None:
                plain = as_kind(plain, kinds[name]) if name in kinds else plain
                record[name] = stored_text(plain) if isinstance(plain, str) else json_value(plain)
        except UsageError as error:
            raise UsageError(f"the attribute {name}: ", error) from None
    return record


def columns_from(records: Sequence[Mapping[str, Value]], kinds: Mapping[str, Kind]) -> dict[str, Cells]:
    """The columns of some images' checked attributes, in the store's spelling, and in its kind if the values allow.

    JSON has no dates, so a new attribute whose values are all ISO dates is a date.
    """
    spellings, known = {}, dict.fromkeys(kinds)
    for names in dict.fromkeys(map(tuple, records)):
        spellings[names] = respelt(names, known)
        known |= dict.fromkeys(spellings[names])
    values: dict[str, list[Value | None]] = defaultdict(lambda: [None] * len(records))
    for at, record in enumerate(records):
        for name, value in zip(spellings[tuple(record)], record.values(), strict=True):
            values[name][at] = value
    columns = {}
    for name, given in values.items():
        cells = Cells.of(given)
        if name in kinds:
            cells = cells.fitted(kinds[name])
        elif cells.kind == "text":
            cells = cells.fitted("date")
        columns[name] = cells
    return columns
