"""Signatures are scored where they lie and checked afterwards, so the kernels meet damaged bytes."""

import numpy as np
import pytest

import regionmatch as rm
from tests.support.world import album, in_this_thread, picture, snapshot


@pytest.fixture
def chunk(tmp_path, store):
    """Gives an array of a store's only shard, mapped for writing."""
    with in_this_thread(shard_images=200):
        rm.build(album(tmp_path / "album", range(200)), store)
    [shard] = snapshot(store).shards

    def mapped(name, dtype):
        (path := store / shard.chunk(name).name).chmod(0o644)
        return np.memmap(path, dtype, "r+")

    return mapped


@pytest.mark.parametrize("byte", [0, 255])
@pytest.mark.parametrize("options", [{}, {"box": (0, 0, 16, 16)}, {"weights": "uniform"}, {"threshold": 1}])
def test_a_search_over_blanked_regions_reports_the_damage(chunk, store, byte, options):
    chunk("regions", np.uint8)[1000:5096] = byte
    with rm.open(store) as collection, pytest.raises(rm.StoreError, match="wrong checksum"):
        collection.search(picture(999), **options)


def test_an_offset_that_gives_an_image_most_of_its_shard_is_found_before_it_is_scored(chunk, store):
    """Matching so many regions could take minutes and gigabytes."""
    chunk("offsets", "<u4")[199] = 0
    used = []
    with pytest.raises(rm.StoreError, match="wrong checksum"):
        snapshot(store).in_place(used.append, np.array([199]))
    assert used == []
