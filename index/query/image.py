"""Queries for a picture: one that the user gives, or one that the store holds."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from regionmatch.index.errors import Error, Keyword, UnknownKeyError, UsageError
from regionmatch.index.images import Picture, decode, upright_size
from regionmatch.index.match import REGIONS_ALONE, VALUES, VECTOR, WEIGHT, Signatures
from regionmatch.index.profiles import Signature
from regionmatch.index.query.box import SCALES, PartScorer, Scaled, scaled_parts
from regionmatch.index.query.query import Query, Terms
from regionmatch.index.render import VIEW_SIDE, View
from regionmatch.index.sources import AnyImage, name_of, named, source_of
from regionmatch.index.store import ChangedError, Snapshot, original_of


def _accepted(terms: Terms, vector: ArrayLike) -> dict[str, np.ndarray]:
    """A user's vector as a signature's extras. As text, it has commas or spaces between its numbers."""
    numbers = vector.strip("()[] \n").replace(",", " ").split() if isinstance(vector, str) else vector
    return {VECTOR: terms.profile.accept(VECTOR, [numbers], lambda _: "the vector")}


def _whole(terms: Terms, signature: Signatures, view: Callable[[], View], name: str | None, row: int = -1) -> Query:
    profile = terms.profile
    if (vector := terms.options.get("vector")) is not None:
        signature = signature._replace(extras={**signature.extras, **_accepted(terms, vector)})
    prefiltered = profile.is_usual(terms.rule) and signature.extras.keys() >= profile.extras.keys() - {VECTOR}
    return Query(signature, profile.scorer(signature, terms.rule), view, name, prefiltered, row)


def _part_scorer(terms: Terms, cut: Callable[[int], Picture]) -> PartScorer:
    """The scorer for the part that `cut` gives at any size. Where users give the vectors, it needs none."""
    profile, rule, picture, extras = terms.profile, terms.rule, cut(terms.profile.size), {}
    if (vector := terms.options.get("vector")) is not None:
        extras = _accepted(terms, vector)
    elif profile.given:
        rule = rule._replace(colour_weight=1) if rule.colour_weight is None else rule
    elif profile.weight_of(rule) < 1:
        extras = {VECTOR: profile.encode([picture._replace(larger=cut(profile.larger_size))])[1].extras[VECTOR]}
    return PartScorer(profile, scaled_parts(profile, picture, extras), rule)


def _part(terms: Terms, scorer: PartScorer, view: Callable[[], View], name: str | None, row: int = -1) -> Query:
    scales = scorer.scales if terms.profile.is_usual(terms.rule) else ()
    return Query(scorer.signature, scorer, view, name, row=row, scales=scales)


def stand_in_part(terms: Terms, row: int) -> Query:
    """A query that is matched as a box is, from a stored image's regions alone, under uneven weights."""
    regions, random, parts = terms.snapshot.regions(row), np.random.default_rng(row), []
    for _, factor in SCALES:
        weighed = regions.astype(np.float32)
        weighed[:, WEIGHT] = random.exponential(size=len(regions)) + 1e-3
        parts.append(Scaled(Signatures.of([weighed]), factor, np.full((1, 1), -1)))
    no_picture = View(None, None, "The query has no picture.")
    return _part(terms, PartScorer(terms.profile, parts, REGIONS_ALONE), lambda: no_picture, None, row)


def image_query(terms: Terms, image: AnyImage | Signature) -> Query:
    """The query for an image or a signature, or for the part of the image that the terms name."""
    profile, part = terms.profile, terms.part
    if isinstance(image, Signature):
        if part:
            raise UsageError("a box or mask is cut from pixels; give the image, not its signature")
        no_picture = View(None, None, "The query is a signature, which has no picture.")
        return _whole(terms, image.arrays(profile), lambda: no_picture, None)
    source = source_of(image, terms.snapshot.roots)
    with named(image):
        if part:
            cut = partial(part.cut, source, upright_size(source))
            return _part(terms, _part_scorer(terms, cut), lambda: View(cut(VIEW_SIDE), None), name_of(image))
        picture = profile.decode(source)
        [labels], signature = profile.encode([picture], REGIONS_ALONE if "vector" in terms.options else terms.rule)
    return _whole(terms, signature, lambda: View(decode(source, VIEW_SIDE), labels), name_of(image))


def vector_query(terms: Terms, vector: ArrayLike) -> Query:
    """The query for a vector alone. Its signature has no regions."""
    profile, extras = terms.profile, _accepted(terms, vector)
    if terms.rule.colour_weight:
        raise UsageError("a vector has no colours; leave out ", Keyword("colour_weight"), ", or search by an image")
    signature = Signatures.of([np.empty((0, VALUES + len(profile.columns)), profile.dtype)], extras)
    no_picture = View(None, None, "The query is a vector, which has no picture.")
    return Query(signature, profile.scorer(signature, terms.rule), lambda: no_picture, prefiltered=True)


def row_query(terms: Terms, row: int, name: str | None = None) -> Query:
    """The query for a row of the store. Only a box or a mask reads its source."""
    snapshot = terms.snapshot
    if terms.part:
        original = original_of(snapshot, row)
        with named(original.key):
            return image_query(terms, original.read())._replace(name=name, row=row)
    signature = snapshot.signature(row)
    return _whole(terms, signature, stored_view(snapshot, row, signature), name, row)


def key_query(terms: Terms, key: object) -> Query:
    """The query for a stored image, by its key, its id or a hit."""
    return row_query(terms, terms.snapshot.find(key), str(getattr(key, "key", key)))


def image_or_key_query(terms: Terms, image: AnyImage | Signature) -> Query:
    """As `image_query`. A name that cannot be read as an image is tried as a key or an id."""
    try:
        return image_query(terms, image)
    except Error:
        if isinstance(image, str | os.PathLike | int):
            with suppress(UnknownKeyError):
                return key_query(terms, image)
        raise


def stored_view(snapshot: Snapshot, row: int, stored: Signatures) -> Callable[[], View]:
    """Return a function that reads a stored image's source and segments it again. It does not keep the store open."""
    original, profile = original_of(snapshot, row), snapshot.profile
    key = original.key

    def view() -> View:
        try:
            source = original.read()
            picture = decode(source, VIEW_SIDE)
            [labels], now = profile.encode([profile.decode(source)], REGIONS_ALONE)
        except ChangedError:
            return View(None, None, f"The source of {key} has changed since it was indexed, so it is not shown.")
        except Error as error:
            return View(None, None, f"The source of {key} is gone or cannot be read ({error}).")
        if np.array_equal(now.regions, stored.regions):
            return View(picture, labels)
        return View(picture, None, f"{key} now gives other regions than were indexed, so none are drawn.")

    return view
