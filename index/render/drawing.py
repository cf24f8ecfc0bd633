"""The picture of a match: both images, their regions numbered and coloured, and the heaviest pairs one by one."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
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

_INK, _WARNING = "#222222", "#a31515"
_TINT = 0.7  # How much of a marked region is its mark, and not the picture.


class _Layout(NamedTuple):
    """Sizes in pixels, and how many marked pictures and how many pairs stand side by side."""

    width: int
    letters: int
    marked: int
    pairs: int

    @property
    def gap(self) -> int:
        return self.letters * 4 // 5

    def cell(self, across: int) -> int:
        return (self.width - self.gap) // across - self.gap


_WIDE = _Layout(2 * VIEW_SIDE + 36, 15, 2, 3)
_NARROW = _Layout(720, 28, 1, 2)  # A phone shows it at about half its size.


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


def marks_of(pairs: Sequence[Pair], colours: Sequence[str] = ()) -> list[str]:
    """The colour that each pair is drawn in: one for each query region, which for a palette is its own `colours`."""
    places = {region: at for at, region in enumerate(dict.fromkeys(pair.query_region for pair in pairs))}
    return [colours[region] if colours else _MARKS[places[region] % len(_MARKS)] for region, *_ in pairs]


def _number_spots(labels: np.ndarray, regions: Iterable[int], apart: int) -> dict[int, tuple[int, int]]:
    """The (x, y) for each region's number: deep inside the region and, if it has room, `apart` from the others."""
    from scipy.ndimage import distance_transform_edt

    depth, (rows, columns) = distance_transform_edt(np.pad(~_borders(labels)[1:-1, 1:-1], 1)), np.indices(labels.shape)
    to_edge = np.minimum(np.minimum(rows, np.flip(rows)), np.minimum(columns, np.flip(columns)))
    depth -= 100 * np.maximum(0, apart // 2 - to_edge)
    spots = {}
    for region in sorted(
        regions, key=lambda region: np.count_nonzero(labels == region)
    ):  # The small have least choice.
        if (own := labels == region).any():
            y, x = np.unravel_index(np.where(own, depth, -np.inf).argmax(), labels.shape)
            spots[region] = int(x), int(y)
            depth -= 100 * np.maximum(0, apart - np.hypot(rows - y, columns - x))
    return spots


def _borders(labels: np.ndarray) -> np.ndarray:
    """The pixels whose region differs from that of the pixel above or to the left."""
    above, left = np.diff(labels, axis=0, prepend=labels[:1]), np.diff(labels, axis=1, prepend=labels[:, :1])
    return np.logical_or(above, left)


class _Panel:
    """A view, scaled to fit a frame that is `side` wide."""

    def __init__(self, view: View, side: int) -> None:
        frame = (side, side * 3 // 4)
        shown = flattened(view.picture) if view.picture else Image.new("RGB", frame, BACKDROP)
        width, height = shown.size
        scale = min(frame[0] / width, frame[1] / height)
        self.image = shown.resize((max(1, round(width * scale)), max(1, round(height * scale))))
        self.labels = None
        if view.labels is not None:
            labels = Image.fromarray(view.labels.astype(np.int32))
            self.labels = np.asarray(labels.resize(self.image.size, Image.Resampling.NEAREST))

    def marked(self, marks: dict[int, str], tint: float) -> Image.Image:
        """Some regions outlined and in the colours given, and the others pale."""
        if self.labels is None:
            return self.image
        table = np.tile(np.array([255, 255, 255, _TINT], np.float32), (max([self.labels.max(), *marks]) + 2, 1))
        for region, mark in marks.items():
            table[region] = *ImageColor.getrgb(mark), tint
        colour, cover = table[self.labels, :3], table[self.labels, 3:]
        mixed = cover * colour + (1 - cover) * np.asarray(ImageOps.grayscale(self.image), np.float32)[..., None]
        mixed[_borders(np.where(np.isin(self.labels, list(marks)), self.labels, -1))] *= 0.7
        return Image.fromarray(mixed.astype(np.uint8))

    def spotlit(self, region: int) -> Image.Image:
        """One region in its own colours, and the rest faded."""
        if self.labels is None:
            return Image.new("RGB", self.image.size, BACKDROP)
        lit = self.labels == region
        light = np.asarray(self.image)[lit].mean() > 170 if lit.any() else False
        faded = ImageOps.grayscale(self.image).point(lambda value: value // 6 + (25 if light else 210))
        return Image.composite(self.image, faded.convert("RGB"), Image.fromarray(lit))


class _Sheet:
    """Lines of text and rows of pictures, from the top down."""

    def __init__(self, layout: _Layout) -> None:
        from PIL import ImageDraw, ImageFont  # Every query imports this file, and few draw.

        self._layout, self._font, self._pen = layout, ImageFont.load_default(layout.letters), ImageDraw.Draw
        self._line = layout.letters * 3 // 2
        self._bands: list[Image.Image] = []

    def row(self, cells: Sequence[tuple[str, Image.Image | None]], across: int = 1, ink: str = _INK) -> None:
        """Pictures, `across` to a row, each under its caption."""
        gap, step = self._layout.gap, self._layout.cell(across) + self._layout.gap
        for first in range(0, len(cells), across):
            row = cells[first : first + across]
            top = self._line * max(len(caption.splitlines()) for caption, _ in row)
            height = max((image.height + gap for _, image in row if image), default=0)
            band = Image.new("RGB", (self._layout.width, top + height), "white")
            for at, (caption, image) in enumerate(row):
                for number, line in enumerate(caption.splitlines()):
                    self._pen(band).text((gap + at * step, number * self._line), line, ink, self._font)
                if image:
                    band.paste(image, (gap + at * step, top))
            self._bands.append(band)

    def text(self, words: str, ink: str = _INK) -> None:
        printable = words.encode("ascii", "replace").decode()  # The built-in font has few letters.
        lines = textwrap.wrap(printable, int(1.8 * self._layout.cell(1) / self._layout.letters))
        self.row([("\n".join(lines), None)], ink=ink)

    def numbered(self, panel: _Panel, marks: dict[int, str], tint: float) -> Image.Image:
        """A panel's marked regions, each with its number."""
        image, radius = panel.marked(marks, tint), self._layout.letters * 9 // 10
        if panel.labels is not None:
            pen, far = self._pen(image), np.subtract(image.size, radius + 1)
            for region, spot in _number_spots(panel.labels, marks, 2 * radius).items():
                x, y = np.clip(spot, radius, far).tolist()
                pen.circle((x, y), radius, marks[region], _INK)
                pen.circle((x, y), radius * 3 // 4, "white")
                pen.text((x, y), str(region), _INK, self._font, "mm")
        return image

    def image(self) -> Image.Image:
        top = np.full((self._layout.gap, self._layout.width, 3), 255, np.uint8)
        return Image.fromarray(np.vstack([top, *map(np.asarray, self._bands)]))


def _tile(panels: Sequence[_Panel], pair: Pair, mark: str, width: int) -> Image.Image:
    """A pair's two regions side by side, under a bar of its colour."""
    bar = width // 40
    tile = Image.new("RGB", (width, bar + 2 + max(panel.image.height for panel in panels)), "white")
    tile.paste(mark, (0, 0, width, bar))
    for side, panel in enumerate(panels):
        tile.paste(panel.spotlit(int(pair[side])), (side * (width // 2 + 1), bar + 2))
    return tile


def draw_match(
    views: Sequence[View],
    pairs: Sequence[Pair],
    colours: Sequence[str],
    distance: float,
    narrow: bool = False,
    extras: Mapping[str, float] = {},
) -> Image.Image:
    """Draw the query and the hit, in that order. A stored region with several partners takes the heaviest's colour.

    colours: those of a palette's regions, or none for an image.
    narrow:  lay it out for a phone.
    extras:  what each of the profile's extras adds to the distance.
    """
    layout, marks = _NARROW if narrow else _WIDE, marks_of(pairs, colours)
    sheet, notes = _Sheet(layout), list(dict.fromkeys(view.note for view in views if view.note))
    for note in notes:
        sheet.text(note, _WARNING)
    query, hit = (_Panel(view, layout.cell(2)).image for view in views)
    sheet.row([("Query", query), (f"Hit, at distance {distance:.4f}", hit)], 2)

    marked = []
    for side, title in enumerate(("The query's regions", "The hit's, coloured as their partners")):
        chosen = {int(pair[side]): mark for pair, mark in zip(pairs[::-1], marks[::-1], strict=True)}
        panel = _Panel(views[side], layout.cell(layout.marked))
        marked.append((title, sheet.numbered(panel, chosen, 1 if colours else _TINT)))
    sheet.row(marked, layout.marked)

    width, shown = layout.cell(layout.pairs), min(len(pairs), SHOWN_PAIRS // layout.pairs * layout.pairs)
    small = [_Panel(view, width // 2 - 1) for view in views]
    for name, share in extras.items():
        sheet.text(f"The {name} adds {share:.4f}")
    if pairs:
        sheet.text(f"Heaviest {shown} of {len(pairs)}: flow x cost = share")
    caption = "Query {}, hit {}\n{:.3f} x {:.3f} = {:.4f}".format
    tiles = [
        (caption(*pair), _tile(small, pair, mark, width)) for pair, mark in zip(pairs[:shown], marks, strict=False)
    ]
    sheet.row(tiles, layout.pairs)
    canvas = sheet.image()
    canvas.info["notes"] = notes
    return canvas
