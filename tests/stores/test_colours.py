"""Stores of every released format give colours as they are, without their sources."""

import pytest

import regionmatch as rm
from tests.stores.frozen import FOLDERS, FULL, each


@each([folder for folder in FOLDERS if folder not in FULL])
def test_a_store_with_regions_names_its_colours_and_one_without_says_why_not(frozen, store):
    key = frozen.key("gallery/dot.png")
    with rm.open(store) as collection:
        if not collection.profile.has_regions:
            with pytest.raises(rm.UsageError, match="no regions"):
                collection.colours(key)
            return
        assert [(colour.name, colour.share) for colour in collection.colours(key)] == [("blue", 1)]
        hits = collection.search_palette("blue", len(collection))
        assert len(hits) == len(collection)
        assert key in [hit.key for hit in hits if hit.distance < 0.2]
