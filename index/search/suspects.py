"""Which stored images may be copies or edits of a query, by what the store holds of them."""

import copy
from collections.abc import Iterator

import numpy as np

from regionmatch.index.edits import Scene, near, part_evidence, whole_likeness
from regionmatch.index.images import Decodable, decode
from regionmatch.index.match import Rule
from regionmatch.index.query import Terms, image_query
from regionmatch.index.search.ranking import rank
from regionmatch.index.store import Snapshot, nearest, scan

_SHORTLIST = 300  # The nearest by regions, whose thumbnails are searched for a crop.
_RANK_WEIGHT = 0.25  # What the log of a place on the shortlist takes from a thumbnail's evidence.
_LEAST_LIKENESS = 0.9
_BLOCK_ROWS = 1 << 14
_IN_A_PAGE = 0.45  # About the size of a photo in a screenshot, as a share of the screenshot's longer side.
_PAGES, _PAPER = 6, 0.3  # How many screenshots are suspected, and the least share of one that is paper.


def _views(scene: Scene) -> list[np.ndarray]:
    """RGB or RGBA pixels for what the query may have been made from, or made into: itself first."""
    if scene.cut_out:
        return [np.dstack([scene.pixels, scene.mask * np.uint8(255)]), scene.on(255).pixels, scene.on(0).pixels]
    views = [scene.pixels]
    if scene.inner:
        left, top, right, bottom = scene.inner
        views.append(scene.pixels[top:bottom, left:right])
        shown = ~near(scene.pixels, scene.backdrop[0])
        if shown[top:bottom, left:right].mean() < 0.9:  # It is no rectangle, so it may have been a cut-out.
            views.append(np.dstack([np.where(shown[..., None], scene.pixels, 128), shown * np.uint8(255)]))
    return views


def _grey(view: np.ndarray) -> np.ndarray:
    return Scene(np.ascontiguousarray(view[..., :3]), np.ones(view.shape[:2], bool)).grey


def _thumbnails(snapshot: Snapshot, rows: np.ndarray) -> Iterator[np.ndarray]:
    return (snapshot.column("thumbnails", rows[at : at + _BLOCK_ROWS]) for at in range(0, len(rows), _BLOCK_ROWS))


def _pages(snapshot: Snapshot) -> np.ndarray:
    """(rows,) bool: the images that are in large part very light or very dark, as a screenshot is."""
    pages = np.zeros(len(snapshot.live), bool)
    blocks = _thumbnails(snapshot, snapshot.rows)
    pages[snapshot.rows] = np.concatenate([((it > 200) | (it < 50)).mean(axis=1) >= _PAPER for it in blocks])
    return pages


def _by_regions(terms: Terms, image: Decodable, count: int, threads: int) -> np.ndarray:
    """The nearest rows. A profile's vector is left out, so this needs no model, and no vector for the query."""
    deeper = copy.copy(terms)
    deeper.k, deeper.rule = count, terms.rule._replace(colour_weight=1)
    return rank(deeper, image_query(deeper, image), threads).rows


def _by_whole(terms: Terms, views: list[np.ndarray], count: int) -> np.ndarray:
    """The rows whose thumbnails are most like a view's. These survive a turn, and any change of colour."""
    greys, rows = [_grey(view) for view in views], terms.rows
    likeness = np.concatenate([whole_likeness(greys, block) for block in _thumbnails(terms.snapshot, rows)])
    alike = likeness >= _LEAST_LIKENESS
    return nearest(terms.snapshot, rows[alike], -likeness[alike], count).rows


def _by_parts(terms: Terms, view: np.ndarray, shortlist: np.ndarray) -> np.ndarray:
    """The shortlist in the order in which its images seem to be the query's original, or a crop of it."""
    thumbnails, grey = terms.snapshot.column("thumbnails", shortlist), _grey(view)
    evidence = np.maximum(part_evidence(grey, thumbnails, True), part_evidence(grey, thumbnails, False) - 0.5)
    return shortlist[np.argsort(_RANK_WEIGHT * np.log(np.arange(len(shortlist)) + 3) - evidence, kind="stable")]


def _containing(terms: Terms, view: np.ndarray, threads: int) -> np.ndarray:
    """The rows that hold the query's regions among others, as a screenshot of it does."""
    profile, rows = terms.profile, terms.rows[terms.snapshot.once(_pages)[terms.rows]]
    if not (profile.has_regions and len(rows)):
        return rows[:0]
    rule = Rule(part=True, colour_weight=1)
    _, signature = profile.encode([decode(view, max(1, round(_IN_A_PAGE * profile.size)))], rule)
    distances = scan(terms.snapshot, profile.scorer(signature, rule), rows, _PAGES, threads)
    return nearest(terms.snapshot, rows, distances, _PAGES).rows


def suspects(terms: Terms, scene: Scene, count: int, threads: int = 1) -> Iterator[int]:
    """Rows to check on their pixels, the likeliest first. The ways of looking take turns, the surer ones more often."""
    if not len(terms.rows):
        return iter(())
    views = _views(scene)
    photo = int(len(views) == 2 and scene.subject == scene.inner)  # The view in which a crop is looked for.
    images = [scene.data or views[0], *views[1:]]  # The file itself gives just the regions that `index` gave its copy.
    shortlists = [
        _by_regions(terms, image, max(count, _SHORTLIST * (at == photo)), threads) for at, image in enumerate(images)
    ]
    steps = [
        (1.0, _by_whole(terms, views, count)),
        (1.0, _by_parts(terms, views[photo], shortlists[photo][:_SHORTLIST])),
        *((2.5, rows) for rows in shortlists),
        (2.5, _containing(terms, views[0], threads)),
    ]
    turns = np.concatenate([step * np.arange(len(rows)) for step, rows in steps])
    return iter(dict.fromkeys(np.concatenate([rows for _, rows in steps])[np.argsort(turns, kind="stable")].tolist()))
