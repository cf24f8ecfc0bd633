"""Lists of paths and URLs, with the user's own ids."""

import functools
import os
import posixpath
import re
from collections.abc import Callable
from typing import NamedTuple

from regionmatch.index.errors import ReadError, SourceError, UsageError
from regionmatch.index.io import is_web, parse_table
from regionmatch.index.redaction import one_file, redact, without_secrets
from regionmatch.index.sources import steps
from regionmatch.index.sources.archives import archives_of
from regionmatch.index.sources.blocks import Parcel
from regionmatch.index.sources.entries import Entries
from regionmatch.index.sources.locations import Roots, as_on_disk, at_home, is_s3, locate, normalise, not_utf8
from regionmatch.index.sources.lookup import look_up
from regionmatch.index.sources.reading import read_location
from regionmatch.index.sources.rules import Rules
from regionmatch.index.sources.steps import Finds, Step
from regionmatch.index.sources.tables import MAX_TABLE_BYTES

LIST_EXTENSIONS = (".csv", ".tsv", ".parquet")
COLUMNS = {
    "url": (
        *("url", "path", "image", "file", "uri"),
        *("image url", "image link", "image src", "product image url", "image path", "file path", "file name"),
    ),
    "id": ("id", "image id"),
    "product": ("item group id",),  # In a product feed, this joins the rows of a product's sizes and colours.
}
_ROW_BYTES = 64  # for guessing a list's length


class Named(NamedTuple):
    """What a list says: each key's id, and the whole URL of each key that leaves out a secret."""

    ids: dict[str, str]
    signed: dict[str, str]


class ListFile(NamedTuple):
    """Parses a list. The job has read its bytes, so a worker need not be able to."""

    data: bytes

    def take(self, finds: Finds) -> list[Step]:
        finds.require_room(len(self.data) // _ROW_BYTES)
        ids, signed = read_list(finds.rules, data=self.data)
        keys, later = sorted(ids), list[Step]()
        for start in range(0, len(keys), steps.TASK_NAMES):
            some = keys[start : start + steps.TASK_NAMES]
            entries = Entries.of((key, -1, 0, -1) for key in some)._replace(ids=[ids[key] for key in some])
            later.append(Rows(finds.keep(entries._replace(signed={key: signed[key] for key in signed.keys() & some}))))
        return later


class Rows(NamedTuple):
    """Looks up some of the images that a list names. A URL keeps the size −1, and so does a file that is not there."""

    named: Parcel[Entries]

    def take(self, finds: Finds) -> list[Step]:
        named = self.named()
        if rows := look_up((key for key in named.keys if not is_web(key)), finds.rules.roots):
            found = Entries.of(rows.get(key, (key, -1, 0, -1)) for key in named.keys)
            named = found._replace(ids=named.ids, signed=named.signed)
        finds.entries.append(named)
        finds.examined += len(named.keys)
        return []


def _bytes_of(rules: Rules) -> bytes:
    return read_location(rules.location, rules.roots, MAX_TABLE_BYTES)


def list_step(rules: Rules) -> ListFile:
    try:
        return ListFile(_bytes_of(rules))
    except (UsageError, ReadError) as error:
        raise SourceError(error) from error


def list_keys(location: str, roots: Roots, home: str) -> Callable[[str], str]:
    """A function that gives the key of a cell in the list at `location`. It may raise `UsageError`."""
    top = posixpath.dirname(location)
    folder_key = functools.cache(lambda folder: normalise(folder, roots).rstrip("/"))

    def key_of(url: str) -> str:
        if is_web(url[:8].lower()):
            return without_secrets(url)
        if re.match(r"[A-Za-z]:/", url):
            raise UsageError(f"{url} is on a Windows drive; give paths from the list's folder, or as they are here")
        if "://" in url:
            return normalise(url, roots)
        if is_s3(top) and not url.startswith(("/", "~/")):
            return "s3://" + posixpath.normpath(f"{top[5:]}/{redact(url)}")
        # As in a folder, a link to a file keeps its own name.
        path = os.path.join(top, at_home(url, home))
        if "?" in path and not os.path.lexists(locate(path, roots)):
            path = redact(path)  # It may be a signed URL without its scheme, and a failure's key is stored.
        folder, name = os.path.split(path)
        key = f"{folder_key(folder)}/{name}"
        return key if name.isascii() else f"{folder_key(folder)}/{os.path.basename(as_on_disk(locate(key, roots)))}"

    return key_of


def read_list(rules: Rules, strict: bool = True, data: bytes | None = None) -> Named:
    """A row may be repeated, but an image has one id and an id one image. Raises `SourceError`.

    The variants of one product may share an image, which then has the first one's id. Unless `strict`, a row that
    breaks a rule is passed over. `data` is the list's bytes, if they have been read.
    """
    top, key_of = posixpath.dirname(rules.location), list_keys(rules.location, rules.roots, rules.home)
    ids: dict[str, str] = {}
    owners: dict[str, str] = {}
    signed: dict[str, str] = {}
    products: dict[str, str] = {}

    def add(url: str, name: str, product: str) -> None:
        if not url or "\0" in url:
            raise UsageError("the row has no url; fill it in, or delete the row")
        key = key_of(url)
        if not_utf8(name) or (not_utf8(key) and (is_web(key) or (is_s3(key) and not archives_of(key)))):
            raise UsageError("the text is not UTF-8; save the list as CSV UTF-8")
        if rules.excludes(key, top):
            return
        if is_web(key) and url[5:] != key[5:]:
            if not one_file(signed.get(key, url), url):
                raise UsageError(
                    f"{key} is also in an earlier row, with another token. Tokens are left out of keys, so keep one "
                    "row, or, if they are different images, end each URL with its own #name"
                )
            signed[key] = url
        if name and (ids.get(key) or name) != name and products.get(key) != product:
            raise UsageError(f"{without_secrets(url)} has two ids, {ids[key]!r} and {name!r}; keep one")
        if name and owners.setdefault(name, key) != key:
            raise UsageError(f"the id {name!r} is also that of {owners[name]}; give each image its own")
        ids[key] = ids.get(key) or name
        if product:
            products[key] = product

    try:
        data = _bytes_of(rules) if data is None else data
        for line, row in parse_table(rules.location, data, COLUMNS, ["id", "product"], paths=["url"]):
            try:
                add(row["url"], without_secrets(row["id"]), row["product"])
            except UsageError as error:
                if strict:
                    raise UsageError(f"{rules.location}, line {line}: ", error) from None
    except (UsageError, ReadError) as error:
        raise SourceError(error) from error
    return Named(ids, signed)
