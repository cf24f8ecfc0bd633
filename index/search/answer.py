"""From what a user asks to the hits: the one path that every kind of search takes."""

import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.errors import Error, UsageError
from regionmatch.index.images import decode
from regionmatch.index.search.explain import SIDE, Explanation, View, stored_view
from regionmatch.index.search.hits import Hits
from regionmatch.index.search.options import Options
from regionmatch.index.search.pairs import AnyImage, name_of, named, signature_of, source_of
from regionmatch.index.search.palette import Colours, palette_query, parse_palette
from regionmatch.index.search.parts import PartMatcher, chosen_part
from regionmatch.index.search.query import Query
from regionmatch.index.search.rerank import Ranking
from regionmatch.index.search.searcher import Searcher
from regionmatch.index.search.within import rows_within
from regionmatch.index.signatures import Signature


def answer(
    searcher: Searcher, query: Query, options: Options, allowed: np.ndarray | None = None, threads: int = 1
) -> Ranking:
    """A query's hits, expanded if the options say so. Expansion takes the same head whatever `k` is."""
    if not options.expand:
        return searcher.rank(query, options, allowed, threads)
    from regionmatch.index.search.expand import HEAD, expanded

    plain = searcher.rank(query, replace(options, k=options.k and max(options.k, HEAD)), allowed, threads)
    return expanded(searcher, query, plain).take(slice(options.k))


class Question(NamedTuple):
    """A query, with its name if it has one, and a way to show it."""

    name: str | None
    query: Query
    view: Callable[[], View]


class Search:
    """One version of a store under one set of options. Threads may share it."""

    def __init__(self, searcher: Searcher, options: Options) -> None:
        self.searcher, self.options, self.profile = searcher, options, searcher.profile
        self.allowed = rows_within(searcher, options.within)
        self.part = chosen_part(options, searcher.roots)
        if self.part:
            self._require_regions("a box or mask")

    def _require_regions(self, what: str) -> None:
        if self.profile.name == "moments":
            raise UsageError(f"profile moments has no regions to find {what} by; index with the default profile")

    def image(self, image: AnyImage | Signature) -> Question:
        searcher, options, profile = self.searcher, self.options, self.profile
        if isinstance(image, Signature):
            if self.part:
                raise UsageError("a box or mask is cut from pixels; give the image, not its signature")
            query = self._whole(signature_of(image, profile))
            return Question(None, query, lambda: View(None, None, "The query is a signature, which has no picture."))
        source, part = source_of(image, searcher.roots), self.part
        with named(image):
            picture = decode(source, profile.size)
            if part:
                matcher = PartMatcher(profile, part.cut(source, picture, profile.size), options)
                query = Query(matcher.regions, matcher)
                return Question(name_of(image), query, lambda: View(part.cut(source, picture, SIDE), None))
            labels, signature = profile.encode(picture)
        return Question(name_of(image), self._whole(signature), lambda: View(decode(source, SIDE), labels))

    def _whole(self, signature: Signature) -> Query:
        return self.searcher.query(signature.regions, signature.moments, self.options.distance, self.options.weights)

    def stored(self, key: Any) -> Question:
        searcher = self.searcher
        name, row = str(getattr(key, "key", key)), searcher.snapshot.find(key, searcher.roots)
        if self.part:
            question = self.image(searcher.snapshot.key(row))
            return Question(name, question.query._replace(row=row), question.view)
        query = searcher.stored_query(row, self.options.distance, self.options.weights)
        return Question(name, query, stored_view(searcher, row))

    def image_or_stored(self, image: AnyImage | Signature) -> Question:
        """The image, or where a name cannot be read as one, the stored image that has it for a key or id."""
        try:
            return self.image(image)
        except Error as error:
            if not isinstance(image, str | os.PathLike | int):
                raise
            try:
                return self.stored(image)
            except LookupError:
                raise error from None

    def palette(self, colours: Colours) -> Question:
        self._require_regions("a palette")
        palette = parse_palette(colours)
        query = palette_query(self.profile, palette, self.options)
        return Question(str(palette), query, lambda: View(*palette.stripes(SIDE)))

    def hits(self, question: Question, threads: int = 1) -> Hits:
        ranking = answer(self.searcher, question.query, self.options, self.allowed, threads)
        hits = Hits.of(self.searcher.snapshot, ranking)
        hits.query, hits.roots = question.name, self.searcher.roots
        if self.options.explain or self.options.out is not None:
            view = question.view()  # Small, so that many queries do not keep their whole images.
            hits.view, question = view, question._replace(view=lambda: view)
        if self.options.explain:
            hits.explanations = [self.explanation(question, row) for row in ranking.rows.tolist()]
        return hits

    def unanswered(self, image: object, error: Error) -> Hits:
        hits = Hits()
        hits.version, hits.query, hits.error = self.searcher.snapshot.manifest.version, name_of(image), str(error)
        return hits

    def explanation(self, question: Question, row: int) -> Explanation:
        snapshot = self.searcher.snapshot
        matcher, regions = question.query.matcher, snapshot.regions(row)
        labels = matcher.labels[matcher.scale_for(regions)] if isinstance(matcher, PartMatcher) else None
        whole = question.view
        views = whole if labels is None else lambda: whole()._replace(labels=labels), stored_view(self.searcher, row)
        return Explanation(snapshot.key(row), snapshot.manifest.version, matcher.flows(regions), views)
