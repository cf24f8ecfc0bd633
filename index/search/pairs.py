"""Looking at images without a store: their regions, and the distance between two."""

import os
from typing import Any

from regionmatch.index.errors import ImageError, UsageError
from regionmatch.index.images import Decodable, Picture, decode
from regionmatch.index.profiles import get_profile
from regionmatch.index.profiles.profile import Parameters, Profile
from regionmatch.index.search.options import OwnDistance
from regionmatch.index.search.query import whole_matcher
from regionmatch.index.signatures import Segmentation, Signature, Signatures
from regionmatch.index.sources.locations import Roots, parse_roots
from regionmatch.index.sources.reading import read_location

AnyImage = str | os.PathLike[str] | Decodable


def load_picture(image: AnyImage, side: int, roots: Roots = ()) -> Picture:
    """Decode a path, an `s3://` URL, bytes, a PIL image or an array."""
    if not isinstance(image, str | os.PathLike):
        return decode(image, side)
    try:
        return decode(read_location(os.fspath(image), roots), side)
    except ImageError as error:
        raise ImageError(f"{os.fspath(image)}: {error}") from error


def signature_of(image: AnyImage | Signature, profile: Profile, roots: Roots = ()) -> Signature:
    """An image's signature under a profile. One that is given must have that profile already."""
    if not isinstance(image, Signature):
        return profile.encode(load_picture(image, profile.size, roots)).signature
    if image.profile != profile:
        raise UsageError(f"a signature of {image.profile} cannot be compared with those of {profile}")
    return image


def segment(
    image: AnyImage, *, profile: str = "default", set: Parameters | None = None, root: Any = None
) -> Segmentation:
    """An image's regions: the label of each working pixel, and the signature. `set` gives the profile's parameters."""
    chosen = get_profile(profile, set)
    return chosen.encode(load_picture(image, chosen.size, parse_roots(root)))


def distance(
    first: AnyImage | Signature,
    second: AnyImage | Signature,
    *,
    profile: str | None = None,
    distance: str | OwnDistance | None = None,
    weights: str | None = None,
    set: Parameters | None = None,
    root: Any = None,
) -> float:
    """The IRM distance between two images or signatures, just as a search would give it."""
    signed = [image.profile for image in (first, second) if isinstance(image, Signature)]
    chosen = signed[0] if signed and not (profile or set) else get_profile(profile or "default", set)
    query, other = (signature_of(image, chosen, parse_roots(root)).regions for image in (first, second))
    return float(whole_matcher(chosen, query, distance, weights).distances(Signatures.of([other]))[0])
