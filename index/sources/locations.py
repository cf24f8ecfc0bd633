"""How sources and keys are spelled, and where this machine reads them."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

from regionmatch.index.errors import Keyword, UsageError
from regionmatch.index.redaction import has_login, redact

Roots = tuple[tuple[str, str], ...]
"""Pairs (OLD, NEW): keys say OLD, and this machine has those files at NEW."""

AnyRoots = str | Sequence[str] | Mapping[Any, Any] | Roots | None
"""Roots as users give them: `OLD=NEW`, a list of those, or a mapping from OLD to NEW."""

_SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")


class Verbatim(str):
    """A key, id or prefix in the store's own spelling, which is never looked up on disk."""

    def __str__(self) -> str:
        return self


def is_s3(location: str) -> bool:
    return location.startswith("s3://")


def not_utf8(text: str) -> bool:
    """Whether a name holds bytes that `surrogateescape` had to keep."""
    return not text.isascii() and re.search("[\udc80-\udcff]", text) is not None


def under(key: str, prefix: str) -> bool:
    """Whether `key` is `prefix`, or lies below it on whole components."""
    return key == prefix or key.startswith(prefix if prefix.endswith("/") else prefix + "/")


def parse_roots(given: AnyRoots) -> Roots:
    """The roots meant by `OLD=NEW` texts, by a mapping from OLD to NEW, or by roots already parsed."""
    items = given.items() if isinstance(given, Mapping) else [given] if isinstance(given, str) else given or ()
    roots: dict[str, str] = {}
    for item in items:
        old, new = _sides(item) if isinstance(item, str) else item
        # OLD is another machine's path, so a link that this machine has there says nothing about it.
        old, new = _absolute(old), normalise(new)
        if roots.setdefault(old, new) != new:
            raise UsageError(Keyword("root"), f" gives {old} two places, {roots[old]} and {new}; keep one")
    return tuple(roots.items())


def _sides(text: str) -> tuple[str, str]:
    """Folders such as `year=2024` hold the sign too, so it divides where a whole path or URL follows."""
    sides = text.split("=") if text.count("=") == 1 else re.split(r"=(?=[/~]|\.\.?/|\w+://)", text)
    if len(sides) != 2 or not all(sides):
        raise UsageError(Keyword("root"), f" takes OLD=NEW, such as /mnt/photos=/data/photos, not {text!r}")
    return sides[0], sides[1]


def locate(key: str, roots: Roots) -> str:
    """Where this machine reads a key."""
    return _swap(key, roots) if roots else key


def _swap(location: str, pairs: Iterable[tuple[str, str]]) -> str:
    """Replace the longest first of a pair that `location` lies under by its second."""
    matches = [pair for pair in pairs if under(location, pair[0])]
    if not matches:
        return location
    first, second = max(matches, key=lambda pair: len(pair[0]))
    return second if location == first else second.rstrip("/") + location[len(first.rstrip("/")) :]


def normalise(text: str | os.PathLike, roots: Roots = ()) -> str:
    """The one spelling of a source: an `s3://` URL or a real absolute path, with OLD for either side of a root."""
    if isinstance(text, Verbatim):
        return text
    place = _swap(_absolute(text), [*roots, *((new, new) for _, new in roots)])
    return _swap(place if is_s3(place) else os.path.realpath(as_on_disk(place)), ((new, old) for old, new in roots))


def own_home() -> str:
    """This user's home folder. A worker may have another, so a job passes its own to the tasks that read its tables."""
    return os.path.expanduser("~")


def at_home(path: str, home: str) -> str:
    """A path with `home` in place of the `~/` that it begins with."""
    return home.rstrip("/") + path[1:] if path.startswith("~/") else path


def composed(text: str) -> str:
    """One spelling of accents. A Mac's names keep them apart from their letters, and keyboards do not."""
    return unicodedata.normalize("NFC", text)


def as_on_disk(path: str) -> str:
    """An absolute path with the accents of each of its names composed or apart, whichever the disk has."""
    if path.isascii() or os.path.lexists(path):
        return path
    found = "/"
    for name in path.split("/"):
        forms = name, composed(name), unicodedata.normalize("NFD", name)
        spellings = [os.path.join(found, os.fsdecode(form.encode(errors="surrogateescape"))) for form in forms]
        found = next(filter(os.path.lexists, spellings), spellings[0])
    return found


def _absolute(given: str | os.PathLike) -> str:
    text = os.fsdecode(given)
    if not text or "\0" in text:
        raise UsageError(f"{text!r} is not a path; give a folder, a file or an s3:// URL")
    if scheme := _SCHEME.match(text):
        name, rest = scheme[1].lower(), redact(text)[scheme.end() :].strip("/")
        if name in ("s3", "s3a") and has_login(text):
            raise UsageError(
                f"take the credentials out of {text}; give them as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        if name in ("s3", "s3a") and rest:
            return f"s3://{rest}"
        if name in ("s3", "s3a"):
            raise UsageError(f"{text} names no bucket; write s3://BUCKET/PREFIX")
        if name in ("http", "https"):
            raise UsageError(f"{name}:// addresses are read only as rows of a list; download the file, or list its URL")
        if name != "file" or urlsplit(text).netloc not in ("", "localhost"):
            raise UsageError(f"cannot read {name}:// addresses; download the files, or give a path or an s3:// URL")
        text = unquote("/" + text[scheme.end() :].partition("/")[2], errors="surrogateescape")
    text = os.path.expanduser(text)
    # Only the disk knows where `link/..` leads.
    return os.path.realpath(text) if ".." in text.split("/") else "/" + os.path.abspath(text).lstrip("/")
