"""Looking at images without a store: their regions, and the distance between two."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, cast

from regionmatch.index.errors import ImageError, UsageError
from regionmatch.index.images import Decodable, Picture, decode
from regionmatch.index.limits import MAX_BYTES
from regionmatch.index.profiles import Settings, described, get_profile
from regionmatch.index.profiles.profile import Profile
from regionmatch.index.search.options import OwnDistance
from regionmatch.index.search.query import whole_matcher
from regionmatch.index.signatures import Segmentation, Signature, Signatures
from regionmatch.index.sources.locations import Roots, parse_roots
from regionmatch.index.sources.reading import read_location

AnyImage = str | os.PathLike[str] | io.IOBase | Decodable


def source_of(image: AnyImage, roots: Roots = ()) -> Decodable:
    """The bytes of a path, an `s3://` URL or an open file. Anything else is left as it is."""
    if isinstance(image, io.IOBase):
        return cast(BinaryIO, image).read(MAX_BYTES + 1)
    return read_location(image, roots) if isinstance(image, str | os.PathLike) else image


def name_of(image: object) -> str | None:
    return os.fspath(image) if isinstance(image, str | os.PathLike) else None


@contextmanager
def named(image: AnyImage) -> Iterator[None]:
    """Put an image's path, if it has one, before what is wrong with it."""
    try:
        yield
    except ImageError as error:
        if name := name_of(image):
            raise ImageError(f"{name}: {error}") from error
        raise


def load_picture(image: AnyImage, side: int, roots: Roots = ()) -> Picture:
    """Decode a path, an `s3://` URL, an open file, bytes, a PIL image or an array."""
    source = source_of(image, roots)
    with named(image):
        return decode(source, side)


def signature_of(image: AnyImage | Signature, profile: Profile, roots: Roots = ()) -> Signature:
    """An image's signature under a profile. One that is given must have that profile already."""
    if not isinstance(image, Signature):
        return profile.encode(load_picture(image, profile.size, roots)).signature
    if image.profile != profile:
        theirs, ours = described(image.profile, profile), described(profile, image.profile)
        raise UsageError(f"a signature of profile {theirs} cannot be compared with those of {ours}; make it again")
    return image


def segment(
    image: AnyImage, *, profile: str | Profile | None = None, set: Settings = None, root: Any = None
) -> Segmentation:
    """An image's regions: the label of each working pixel, and the signature. `set` gives the profile's parameters."""
    chosen = get_profile(profile, set)
    return chosen.encode(load_picture(image, chosen.size, parse_roots(root)))


def distance(
    first: AnyImage | Signature,
    second: AnyImage | Signature,
    *,
    profile: str | Profile | None = None,
    distance: str | OwnDistance | None = None,
    weights: str | None = None,
    set: Settings = None,
    root: Any = None,
) -> float:
    """The IRM distance between two images or signatures, just as a search would give it."""
    signed = [image.profile for image in (first, second) if isinstance(image, Signature)]
    chosen = get_profile(profile, set, signed[0] if signed else None)
    query, other = (signature_of(image, chosen, parse_roots(root)).regions for image in (first, second))
    return float(whole_matcher(chosen, query, distance, weights).distances(Signatures.of([other]))[0])
