"""The picture of a match: both images, their regions in matching colours, and the heaviest pairs one by one."""

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageColor, ImageOps

from regionmatch.index.images import Picture
from regionmatch.index.render.previews import BACKDROP, flattened

VIEW_SIDE = 384
SHOWN_PAIRS = 9

_MARKS = (
    *("#e41a1c", "#1f78d1", "#2ca02c", "#ff8c00", "#9340bf", "#00c2c7", "#f2d400", "#f06ec0"),
    *("#8c510a", "#22308f", "#a3d930", "#8f0d3f", "#00705f", "#b9a5ff", "#ffb48a", "#7f7f00"),
)

_GAP, _LINE, _ACROSS = 12, 22, 3
_WIDTH = 2 * VIEW_SIDE + 3 * _GAP
_TILE = (_WIDTH - _GAP) // _ACROSS - _GAP
_INK, _WARNING = "#222222", "#a31515"
_NOTE_LETTERS = 95


class View(NamedTuple):
    """One side of a match: its picture, each working pixel's region, and why either is missing."""

    picture: Picture | None
    labels: np.ndarray | None
    note: str | None = None


class Pair(NamedTuple):
    """Two regions, as rows of their signatures; the weight that they exchange; their distance; and flow × cost."""

    query_region: int
    stored_region: int
    flow: float
    cost: float
    share: float


def marks_of(pairs: Sequence[Pair]) -> list[str]:
    """The colour that each pair is drawn in. The pairs of one query region share a colour."""
    places = {region: at for at, region in enumerate(dict.fromkeys(pair.query_region for pair in pairs))}
    return [_MARKS[places[pair.query_region] % len(_MARKS)] for pair in pairs]


class _Panel:
    """A view, scaled to fit a frame."""

    def __init__(self, view: View, frame: tuple[int, int]) -> None:
        shown = flattened(view.picture) if view.picture else Image.new("RGB", frame, BACKDROP)
        width, height = shown.size
        scale = min(frame[0] / width, frame[1] / height)
        self.image = shown.resize((max(1, round(width * scale)), max(1, round(height * scale))))
        self.labels = None
        if view.labels is not None:
            labels = Image.fromarray(view.labels.astype(np.int32))
            self.labels = np.asarray(labels.resize(self.image.size, Image.Resampling.NEAREST))

    def marked(self, marks: dict[int, str]) -> Image.Image:
        """Some regions in the colours given, over a pale copy of the picture."""
        if self.labels is None:
            return self.image
        pale = np.asarray(ImageOps.grayscale(self.image), np.float32)[..., None] * 0.3
        table = np.full((max([self.labels.max(), *marks]) + 2, 3), 255, np.float32)
        for region, mark in marks.items():
            table[region] = ImageColor.getrgb(mark)
        return Image.fromarray((pale + 0.7 * table[self.labels]).astype(np.uint8))

    def spotlit(self, region: int) -> Image.Image:
        """One region in its own colours, and the rest faded."""
        if self.labels is None:
            return Image.new("RGB", self.image.size, BACKDROP)
        lit = self.labels == region
        light = np.asarray(self.image)[lit].mean() > 170 if lit.any() else False
        faded = ImageOps.grayscale(self.image).point(lambda value: value // 6 + (25 if light else 210))
        return Image.composite(self.image, faded.convert("RGB"), Image.fromarray(lit))


def _row(views: Sequence[View], side: int) -> tuple[list[_Panel], int]:
    panels = [_Panel(view, (side, side * 3 // 4)) for view in views]
    return panels, max(panel.image.height for panel in panels)


def draw_match(views: Sequence[View], pairs: Sequence[Pair], marks: Sequence[str], distance: float) -> Image.Image:
    """The query is on the left. A stored region that has several partners takes the colour of the heaviest."""
    from PIL import ImageDraw, ImageFont  # Every query imports this file, and few draw.

    notes = list(dict.fromkeys(view.note for view in views if view.note))
    printable = (note.encode("ascii", "replace").decode() for note in notes)  # The built-in font has few letters.
    lines = [line for note in printable for line in textwrap.wrap(note, _NOTE_LETTERS)]
    (large, high), (small, low) = _row(views, VIEW_SIDE), _row(views, _TILE // 2 - 1)
    shown = list(zip(pairs, marks, strict=True))[:SHOWN_PAIRS]
    tile_height, tile_rows = low + _LINE + _GAP, -(-len(shown) // _ACROSS)
    height = (3 + len(lines)) * _LINE + 2 * high + 4 * _GAP + tile_rows * tile_height
    canvas = Image.new("RGB", (_WIDTH, height), "white")
    pen, font = ImageDraw.Draw(canvas), ImageFont.load_default(14)

    top = _GAP
    for line in lines:
        pen.text((_GAP, top), line, _WARNING, font)
        top += _LINE
    for side, (panel, title) in enumerate(zip(large, ("Query", f"Hit, at distance {distance:.4f}"), strict=True)):
        left = _GAP + side * (VIEW_SIDE + _GAP)
        colours = {int(pair[side]): mark for pair, mark in zip(pairs[::-1], marks[::-1], strict=True)}
        pen.text((left, top), title, _INK, font)
        canvas.paste(panel.image, (left, top + _LINE))
        canvas.paste(panel.marked(colours), (left, top + 2 * _LINE + high + _GAP))
    top += _LINE + high + _GAP
    pen.text((_GAP, top), "Matched regions have the same colour", _INK, font)
    top += _LINE + high + _GAP
    pen.text((_GAP, top), f"The heaviest pairs, {len(shown)} of {len(pairs)}: flow x cost = share", _INK, font)
    for number, (pair, mark) in enumerate(shown):
        left, at = _GAP + number % _ACROSS * (_TILE + _GAP), top + _LINE + number // _ACROSS * tile_height
        for side, panel in enumerate(small):
            canvas.paste(panel.spotlit(int(pair[side])), (left + side * (_TILE // 2 + 1), at))
        pen.rectangle((left, at + low + 5, left + 12, at + low + 17), mark)
        pen.text((left + 18, at + low + 3), f"{pair.flow:.3f} x {pair.cost:.3f} = {pair.share:.4f}", _INK, font)
    canvas.info["notes"] = notes
    return canvas
