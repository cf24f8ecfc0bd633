"""Lists of paths and `s3://` URLs, with the user's own ids."""

import functools
import os
import posixpath
import re
import unicodedata

from regionmatch.index.errors import ReadError, SourceError, UsageError
from regionmatch.index.sources.archives import archives_of
from regionmatch.index.sources.entries import Entries
from regionmatch.index.sources.locations import Roots, is_s3, locate, normalise, not_utf8
from regionmatch.index.sources.lookup import look_up
from regionmatch.index.sources.rules import Rules
from regionmatch.index.sources.tables import read_table

LIST_EXTENSIONS = (".csv", ".tsv", ".parquet")
COLUMNS = {
    "url": ("url", "path", "image", "file", "uri", "image url", "image path", "file path", "file name"),
    "id": ("id", "image id"),
}


def list_named(rules: Rules) -> Entries:
    """The images that a list names. One that is not there is listed with size −1."""
    try:
        ids = _ids(rules)
    except (UsageError, ReadError) as error:
        raise SourceError(str(error)) from error
    rows = look_up(ids, rules.roots)
    return Entries.of(rows.get(key, (key, -1, 0, -1)) for key in ids)._replace(ids=list(ids.values()))


def _ids(rules: Rules) -> dict[str, str]:
    """Each key's id. A row may be repeated, but an image has one id and an id one image."""
    home = posixpath.dirname(rules.location)
    folder_key = functools.cache(lambda folder: normalise(folder, rules.roots).rstrip("/"))

    def key_of(url: str) -> str:
        if re.match(r"[A-Za-z]:/", url):
            raise UsageError(f"{url} is on a Windows drive; give paths from the list's folder, or as they are here")
        if "://" in url:
            return normalise(url, rules.roots)
        if is_s3(home) and not url.startswith(("/", "~/")):
            return "s3://" + posixpath.normpath(f"{home[5:]}/{url}")
        # As in a folder, a link to a file keeps its own name.
        path = os.path.join(home, os.path.expanduser(url) if url.startswith("~/") else url)
        folder, name = os.path.split(path if path.isascii() else _as_on_disk(path, rules.roots))
        return f"{folder_key(folder)}/{name}"

    ids: dict[str, str] = {}
    owners: dict[str, str] = {}
    for line, row in read_table(rules.location, COLUMNS, ["id"], paths=["url"], roots=rules.roots):
        url, name = row["url"], row["id"]
        try:
            if not url or "\0" in url:
                raise UsageError("the row has no url; fill it in, or delete the row")
            key = key_of(url)
            if not_utf8(name) or (is_s3(key) and not_utf8(key) and not archives_of(key)):
                raise UsageError("the text is not UTF-8; save the list as CSV UTF-8")
            if rules.excludes(key, home):
                continue
            if name and (ids.get(key) or name) != name:
                raise UsageError(f"{url} has two ids, {ids[key]!r} and {name!r}; keep one")
            if name and owners.setdefault(name, key) != key:
                raise UsageError(f"the id {name!r} is also that of {owners[name]}; give each image its own")
        except UsageError as error:
            raise UsageError(f"{rules.location}, line {line}: {error}") from None
        ids[key] = name or ids.get(key, "")
    return ids


def _as_on_disk(path: str, roots: Roots) -> str:
    """A path with its accents composed or apart, whichever the disk has: macOS and other systems differ."""
    forms = path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)
    spellings = [os.fsdecode(form.encode(errors="surrogateescape")) for form in forms]
    return next((spelling for spelling in spellings if os.path.lexists(locate(spelling, roots))), spellings[0])
