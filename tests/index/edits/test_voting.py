"""Proposing pairs from keypoints."""

import numpy as np
import pytest
from PIL import ImageOps

from regionmatch.index.edits.keypoints import NEAR, bits_apart, find_keypoints
from regionmatch.index.edits.scene import Scene
from regionmatch.index.edits.voting import ORDERS, PARTNERS, Ballot, near_codes, order_of, partners
from tests.support.editing import jpeg, sample


def proposals(found, border=None):
    spots, codes = map(np.concatenate, zip(*found, strict=True))
    codes.flags.writeable = False  # As a job's are.
    ballot = Ballot(np.cumsum([0, *(len(it.codes) for it in found)]), spots, codes, border)
    nearest = near_codes(ballot, np.arange(len(found)), (order_of(codes, number) for number in range(ORDERS)))
    return [[other for other, _ in partners(ballot, *it)] for it in enumerate(nearest)]


def keypoints_of(picture):
    return find_keypoints(Scene.of(jpeg(picture)))


def test_the_distance_of_codes_counts_bits_with_the_second_word_either_way_round():
    codes = np.random.default_rng(0).integers(0, 2**64, (20, 2), np.uint64)
    for a, b in np.ndindex(20, 20):
        kept, negated = (int(word).bit_count() for word in codes[a] ^ codes[b])
        assert bits_apart(codes, a, codes, b) == (kept + min(negated, 64 - negated), negated > 32)


def test_a_mirrored_crop_is_proposed_but_not_within_one_camp():
    photo = sample("coffee.png")
    found = [keypoints_of(it) for it in (photo, sample("rocket.jpg"), ImageOps.mirror(photo.crop((60, 20, 260, 180))))]
    assert [others[:1] for others in proposals(found)[::2]] == [[2], [0]]
    assert 2 in proposals(found, border=2)[0]
    assert 1 not in proposals([found[0], found[2], found[1]], border=2)[0]


@pytest.mark.parametrize("border", [None, 4])
def test_any_pictures_get_the_nearest_codes_that_a_walk_through_every_order_meets_first(border):
    random = np.random.default_rng(0)
    offsets = np.cumsum([0, 5, 0, 9, 7, 8, 0, 6, 9, 4, 2])
    codes = np.packbits(random.random((offsets[-1], 128)) < 0.1, axis=1).view(np.uint64)
    codes.flags.writeable = False
    owners = np.repeat(np.arange(10), np.diff(offsets))
    camps, met = owners if border is None else owners >= border, [{} for _ in codes]
    orders = [order_of(codes, number) for number in range(3)]
    for order in map(np.ndarray.tolist, orders):
        for a, b in ((a, b) for at, a in enumerate(order) for b in order[at + 1 : at + 17]):
            if (apart := sum(int(word).bit_count() for word in codes[a] ^ codes[b])) <= NEAR and camps[a] != camps[b]:
                met[a][b] = met[b][a] = apart
    expected = np.array([[*sorted(it, key=it.get), *[-1] * 8][:8] for it in met])
    for pictures in (range(10), [1], [2, 5, 7], [8], [9]):
        found = near_codes(Ballot(offsets, None, codes, border), np.array(pictures), orders)
        assert [it.tolist() for it in found] == [expected[owners == picture].tolist() for picture in pictures]


def test_each_of_a_thousand_look_alikes_gets_some_partners_and_no_more_than_the_limit():
    template, random = keypoints_of(sample("coffee.png")), np.random.default_rng(0)

    def noisy():
        flipped = np.packbits(random.random((len(template.codes), 128)) < 0.02, axis=1).view(np.uint64)
        return template._replace(codes=template.codes ^ flipped)

    counts = list(map(len, proposals([noisy() for _ in range(1000)])))
    assert 1 <= min(counts) <= max(counts) <= PARTNERS
