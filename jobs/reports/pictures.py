"""A picture of some queries and their hits."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image

from regionmatch.index.errors import Error
from regionmatch.index.render import flattened, stored_picture
from regionmatch.index.runtime import across, cores
from regionmatch.index.store import Snapshot, original_of
from regionmatch.jobs.reports import plots

_SIDE = 192
_CAPTION_LETTERS = 22
_FRAMES = {True: ("#009e73", "✓ "), False: ("#d55e00", "✗ "), None: ("#c4c7cc", "")}


class Tile(NamedTuple):
    """A picture, or None for one that cannot be read. `good` says whether a hit is of the query's class."""

    picture: Image.Image | None
    caption: str
    good: bool | None = None


def stored_pictures(snapshot: Snapshot, keys: Sequence[str], side: int = _SIDE) -> list[Image.Image | None]:
    """Each key's picture, or None if its file is gone or has changed."""

    def read(key: str) -> Image.Image | None:
        try:
            return flattened(stored_picture(original_of(snapshot, snapshot.find(key)), side))
        except Error:
            return None

    return across(cores(), read, keys)


def _short(line: str) -> str:
    return plots.printable(line if len(line) <= _CAPTION_LETTERS else "…" + line[1 - _CAPTION_LETTERS :])


def hits_picture(rows: Sequence[Sequence[Tile]], path: str | os.PathLike[str] | None = None) -> bytes:
    """A PNG with a row for each query: the query, and then its hits. A caption may have two lines."""
    columns, gap, step, top = max(2, *map(len, rows)), 0.3, 1.4, 0.3
    width, height = columns * 1.1 + gap + 0.1, len(rows) * step + top
    with plots.drawing(1.3 * width, 1.3 * height) as figure:
        axes = figure.add_axes((0, 0, 1, 1))
        for title, left in (("query", 0.1), ("hits, nearest first", 1.2 + gap)):
            axes.text(left, top - 0.08, title, weight="bold")
        for down, tiles in enumerate(rows):
            for place, (picture, caption, good) in enumerate(tiles):
                x, y = 0.6 + 1.1 * place + gap * (place > 0), top + down * step + 0.5
                w, h = (side / max(picture.size) / 2 for side in picture.size) if picture else (0.5, 0.5)
                colour, mark = _FRAMES[None if good is None else bool(good)]
                if picture:
                    axes.imshow(picture, extent=(x - w, x + w, y + h, y - h))
                else:
                    axes.text(x, y, "cannot be read", ha="center", size=8)
                axes.fill([x - w, x + w, x + w, x - w], [y - h, y - h, y + h, y + h], fill=False, ec=colour, lw=2)
                text = mark + "\n".join(map(_short, caption.split("\n")[:2]))
                axes.text(x, y + 0.55, text, ha="center", va="top", size=7.5)
        axes.set(xlim=(0, width), ylim=(height, 0))
        axes.set_axis_off()
        figure.set_layout_engine("none")
        return plots.save(figure, path)
