"""The yes or no: which stored images are copies or edits of a picture."""

from collections.abc import Mapping
from itertools import islice
from types import MappingProxyType
from typing import Any, NamedTuple

from regionmatch.index.errors import Error, ImageError, ReadError
from regionmatch.index.images import is_limited, require_memory
from regionmatch.index.io import Value, json_attributes
from regionmatch.index.query import Terms
from regionmatch.index.runtime import across
from regionmatch.index.sources import AnyImage, name_of, named, source_of
from regionmatch.index.store import attributes_of, original_of

MOST_COPIES = 100
"""The most hits, unless `k` says otherwise."""

_MISSES = 12  # The search ends once this many suspects have turned out to be other pictures, or unreadable.
_WORKING_BYTES = 32 * 2**20


class _CopyFields(NamedTuple):
    key: str
    changes: list[str]
    outline: tuple[tuple[float, float], ...]
    id: str | None = None


class Copy(_CopyFields):
    """A stored image that is a copy or an edit of the query.

    changes:    words such as "cropped" and "mirrored". A copy has none.
    outline:    where the query lies in it: the query's corners, clockwise from its top left, as (x, y) shares of the
                stored image's width and height. They fall outside 0 to 1 where the query shows more.
    attributes: the image's attributes by name. An absent one is left out.
    """

    attributes: Mapping[str, Value] = MappingProxyType({})

    def json(self) -> dict[str, Any]:
        fields = {"key": self.key, "changes": self.changes, "outline": [list(corner) for corner in self.outline]}
        return fields | ({} if self.id is None else {"id": self.id}) | {"attributes": json_attributes(self.attributes)}


class Copies(list[Copy]):
    """The confirmed copies and edits of a query, those with the fewest changes first.

    version:   that of the store which answered.
    query:     the path that was searched for, if the query had one.
    unchecked: how many candidates could not be read, and so might be hits too.
    """

    version: int = 0
    query: str | None = None
    unchecked: int = 0

    def json(self) -> dict[str, Any]:
        hits = [hit.json() for hit in self]
        return {"query": self.query, "version": self.version, "hits": hits, "unchecked": self.unchecked}


def find_copies(terms: Terms, image: AnyImage, threads: int = 1) -> Copies:
    """Check suspects on their pixels, until there are `terms.k` hits or too many misses."""
    from regionmatch.index.edits import Probe  # A plain search need not load OpenCV.
    from regionmatch.index.search.suspects import suspects

    snapshot, most = terms.snapshot, terms.k or MOST_COPIES
    require_memory(_WORKING_BYTES)
    threads = 1 if is_limited() else threads  # An allowance of memory is one thread's.
    source = source_of(image, snapshot.roots)
    with named(image):
        probe = Probe(source)

    def check(row: int) -> Copy | Error | None:
        try:
            finding = probe.finding(original_of(snapshot, row).read())
        except ReadError as error:
            return error
        except ImageError as error:
            return ImageError(f"{snapshot.key(row)}: ", error)
        if finding is None:
            return None
        hit = Copy(snapshot.key(row), finding.changes, finding.outline, snapshot.id(row))
        hit.attributes = attributes_of(snapshot).of(row)
        return hit

    waiting, found, misses = suspects(terms, probe.scene, most + _MISSES, threads), Copies(), 0
    errors: list[Error] = []
    while len(found) < most and (rows := list(islice(waiting, _MISSES - misses))):
        results = across(threads, check, rows)
        found += [result for result in results if isinstance(result, Copy)]
        errors += [result for result in results if isinstance(result, Error)]
        misses += sum(not isinstance(result, Copy) for result in results)
    if errors and len(errors) == misses and not found:
        raise ReadError(f"none of the {len(errors)} stored images that might be copies could be checked: ", errors[0])
    found[:] = sorted(found, key=lambda hit: (len(hit.changes), hit.key))[:most]
    found.version, found.query, found.unchecked = snapshot.manifest.version, name_of(image), len(errors)
    return found
