"""Looking at images without a store: their regions, and the distance between two."""

from regionmatch.index.profiles import AnyParameters, Profile, Segmentation, Signature, get_profile
from regionmatch.index.query import OwnDistance, make_rule, search_options
from regionmatch.index.sources import AnyImage, AnyRoots, named, parse_roots, source_of


def segment(
    image: AnyImage, *, profile: str | Profile | None = None, set: AnyParameters = None, root: AnyRoots = None
) -> Segmentation:
    """An image's regions: the label of each working pixel, and the signature. `set` gives the profile's parameters."""
    chosen = get_profile(profile, set)
    source = source_of(image, parse_roots(root))
    with named(image):
        [labels], signature = chosen.encode([chosen.decode(source)])
    return Segmentation(labels, Signature.of(chosen, signature))


def distance(
    first: AnyImage | Signature,
    second: AnyImage | Signature,
    *,
    profile: str | Profile | None = None,
    distance: str | OwnDistance | None = None,
    weights: str | None = None,
    colour_weight: float | None = None,
    set: AnyParameters = None,
    root: AnyRoots = None,
) -> float:
    """The distance between two images or signatures, just as a search would give it."""
    signed = [image.profile for image in (first, second) if isinstance(image, Signature)]
    chosen = get_profile(profile, set, signed[0] if signed else None)
    rule = make_rule(chosen, search_options({"distance": distance, "weights": weights, "colour_weight": colour_weight}))
    query, other = (
        (image if isinstance(image, Signature) else segment(image, profile=chosen, root=root).signature).arrays(chosen)
        for image in (first, second)
    )
    return float(chosen.scorer(query, rule).distances(other)[0])
