"""Queries for many stored images at once, for a job that needs their hits' rows and nothing else."""

import numpy as np

from regionmatch.index.query.query import Query, Terms
from regionmatch.index.render import View
from regionmatch.index.store import Snapshot


def _no_picture() -> View:
    return View(None, None, "The query is a signature, which has no picture.")


def stored_queries(terms: Terms, source: Snapshot, rows: np.ndarray) -> list[Query]:
    """The queries for some rows of `source`. That is the snapshot to search, or another with the same profile."""
    profile, rule = terms.profile, terms.rule
    signatures, prefiltered = source.signatures(rows, profile.extras), profile.is_usual(rule)
    own_rows = rows.tolist() if source is terms.snapshot else [-1] * len(rows)
    return [
        Query(signature, profile.scorer(signature, rule), _no_picture, None, prefiltered, row)
        for signature, row in zip(map(signatures.only, range(len(rows))), own_rows, strict=True)
    ]
