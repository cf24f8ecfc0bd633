"""Proposing pairs from keypoints."""

import numpy as np
from PIL import ImageOps

from regionmatch.index.edits.keypoints import bits_apart, find_keypoints
from regionmatch.index.edits.scene import Scene
from regionmatch.index.edits.voting import ORDERS, PARTNERS, Ballot, add_matches, no_matches, partners
from tests.support.editing import jpeg, sample


def proposals(found, camps):
    spots, codes = map(np.concatenate, zip(*found, strict=True))
    ballot = Ballot(np.cumsum([0, *(len(it.codes) for it in found)]), spots, codes, np.array(camps, np.int32))
    matches = no_matches(ballot)
    for order in range(ORDERS):
        add_matches(ballot, matches, order)
    return [[other for other, _ in partners(ballot, matches, number)] for number in range(len(found))]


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
    assert [others[:1] for others in proposals(found, [0, 1, 2])[::2]] == [[2], [0]]
    assert 2 not in proposals(found, [0, 1, 0])[0]


def test_each_of_a_thousand_look_alikes_gets_some_partners_and_no_more_than_the_limit():
    template, random = keypoints_of(sample("coffee.png")), np.random.default_rng(0)

    def noisy():
        flipped = np.packbits(random.random((len(template.codes), 128)) < 0.02, axis=1).view(np.uint64)
        return template._replace(codes=template.codes ^ flipped)

    counts = list(map(len, proposals([noisy() for _ in range(1000)], range(1000))))
    assert 1 <= min(counts) <= max(counts) <= PARTNERS
