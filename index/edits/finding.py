"""Whether one picture is an edit of another."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from regionmatch.index.copies import Specimen
from regionmatch.index.edits.framing import frame_changes
from regionmatch.index.edits.overlay import overlay
from regionmatch.index.edits.scene import Scene, moved
from regionmatch.index.edits.surface import surface_changes
from regionmatch.index.images import changes_colours, mark_of, open_image, reasons

CHANGES = (
    "cropped",
    "mirrored",
    "turned",
    "stretched",
    "framed",
    "captioned",
    "recoloured",
    "screenshot",
    "flattened",
    "recoded",
)
"""Every word for a change, in the order in which they are given."""

Outline = tuple[tuple[float, float], ...]
"""A picture's four corners, clockwise from its top left, as (x, y) shares of another picture's width and height."""

WHOLE: Outline = ((0.0, 0.0), (1.0, 0.0), (1.0, 1.0), (0.0, 1.0))

_LEAST_LIKENESS = 0.75  # The correlation of two miniatures from which their whole frames are worth overlaying.
_SYMMETRIC = 0.97
_PLAIN_OUTLINE = 0.45  # A picture has a plain backdrop if this share of its outline has one colour.


class Finding(NamedTuple):
    """`matrix` goes from the second picture to the first, in shares of their sides.

    `lead` is above 0 if the first looks like the original, and below 0 if the second does.
    """

    changes: list[str]
    matrix: np.ndarray
    lead: int

    @property
    def outline(self) -> Outline:
        """Where the second picture lies in the first."""
        return tuple((x + 0.0, y + 0.0) for x, y in moved(self.matrix, np.array(WHOLE)).round(4).tolist())

    def reversed(self) -> "Finding":
        return Finding(self.changes, np.linalg.inv(self.matrix), -self.lead)


def flips(square: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A square array under the eight flips and turns, itself first, each with its matrix on the unit square."""
    for swap, down, across in np.ndindex(2, 2, 2):
        flip = np.array([[1 - 2 * across, 0, across], [0, 1 - 2 * down, down], [0, 0, 1]], np.float64)
        yield (square.T if swap else square)[:: 1 - 2 * down, :: 1 - 2 * across], flip[:, [swap, 1 - swap, 2]]


def _likenesses(first: Scene, second: Scene) -> tuple[np.ndarray, list[np.ndarray]]:
    """The correlation of the whole pictures under each flip and turn of the second, and those matrices."""
    a, b = (scene.miniature - scene.miniature.mean() for scene in (first, second))
    turned, matrices = zip(*flips(b), strict=True)
    return (np.array(turned) * a).sum(axis=(1, 2)) / (np.sqrt((a * a).sum() * (b * b).sum()) + 1), list(matrices)


def _colourful(scene: Scene) -> bool:
    return bool(np.abs(np.diff(scene.pixels[::8, ::8].astype(np.int16))).max() > 4)


def _flattened(first: Scene, second: Scene) -> tuple[Scene, Scene]:
    """If just one is a cut-out, it is laid on the other's backdrop."""
    if first.cut_out == second.cut_out:
        return first, second
    if first.cut_out:
        return first.on(second.backdrop[0]), second
    return first, second.on(first.backdrop[0])


def _colour_space(data: bytes) -> object:
    """What a file's colours are converted from, or None for sRGB."""
    with reasons():
        profile, space, _ = mark_of(open_image(data), data)
        return space or (profile if profile and changes_colours(profile) else None)


def _may_be_recoded(files: list[bytes], plain: bool) -> bool:
    """Whether coding can be why two files that show no change are not copies.

    It may instead be the rest of an animation or, on a plain backdrop, a lipstick's shade or an invoice's total. There,
    only another colour space counts as a reason.
    """
    if any(Specimen(data).frames > 1 for data in files):
        return False
    return not plain or len(set(map(_colour_space, files))) > 1


def judge(first: Scene, second: Scene, guess: np.ndarray | None) -> Finding | None:
    """How two pictures that are not copies were made from one another, or None if they were not.

    `guess` is about the matrix from the second's pixels to the first's. Their whole frames are tried too.
    """
    flattened, files = first.cut_out != second.cut_out, (first.data, second.data)
    first, second = _flattened(first, second)
    likenesses, matrices = _likenesses(first, second)
    # A symmetric product fits its look-alike in a mirror as well as it does directly, and is no mirror image of it.
    symmetric = likenesses[0] >= max(_SYMMETRIC, 1 - 3 * (1 - likenesses.max()))
    best = 0 if symmetric else int(likenesses.argmax())
    guesses = [] if guess is None or symmetric else [guess]
    if likenesses[best] >= _LEAST_LIKENESS:
        whole = first.units @ matrices[best] @ np.linalg.inv(second.units)
        slack = 0.02 * max(first.mask.shape)
        guesses = [it for it in guesses if np.abs(moved(it - whole, second.corners)).max() > slack] + [whole]
    backdrops = [colour for colour, share in (first.backdrop, second.backdrop) if share >= _PLAIN_OUTLINE]
    for start in guesses:
        if (laid := overlay(first, second, start)) and (surface := surface_changes(laid, backdrops)):
            (painted, plain), (framed, lead) = surface, frame_changes(first, second, laid.matrix)
            words = {*painted, *framed} | ({"flattened"} if flattened else set())
            if not words and not _may_be_recoded([data for data in files if data], plain):
                return None
            matrix = np.linalg.inv(first.units) @ laid.matrix @ second.units
            lead = lead or _colourful(first) - _colourful(second)
            return Finding([word for word in CHANGES if word in words] or ["recoded"], matrix, lead)
    return None
