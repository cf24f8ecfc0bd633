"""Lists of paths and `s3://` URLs, with the user's own ids."""

import functools
import os
import posixpath
import re

from regionmatch.index.errors import ReadError, SourceError, UsageError
from regionmatch.index.redaction import redact
from regionmatch.index.sources.archives import archives_of
from regionmatch.index.sources.entries import Entries
from regionmatch.index.sources.locations import as_on_disk, is_s3, locate, normalise, not_utf8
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
        raise SourceError(error) from error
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
        if "?" in path and not os.path.lexists(locate(path, rules.roots)):
            path = redact(path)  # It may be a signed URL without its scheme, and a failure's key is stored.
        folder, name = os.path.split(path)
        key = f"{folder_key(folder)}/{name}"
        return (
            key if name.isascii() else f"{folder_key(folder)}/{os.path.basename(as_on_disk(locate(key, rules.roots)))}"
        )

    ids: dict[str, str] = {}
    owners: dict[str, str] = {}
    for line, row in read_table(rules.location, COLUMNS, ["id"], paths=["url"], roots=rules.roots):
        url, name = row["url"], redact(row["id"])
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
            raise UsageError(f"{rules.location}, line {line}: ", error) from None
        ids[key] = name or ids.get(key, "")
    return ids
