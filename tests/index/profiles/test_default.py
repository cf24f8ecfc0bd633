import numpy as np
import pytest
import skimage.data
from hypothesis import given, strategies as st
from PIL import Image

import regionmatch as rm
from regionmatch.index.encode.colour import warped_planes
from regionmatch.index.encode.default.clusters import cluster_colours
from regionmatch.index.encode.default.features import FEATURES, OWN, region_features
from regionmatch.index.images.picture import Picture, decode
from regionmatch.index.match.signatures import VALUES
from regionmatch.index.profiles.default import DefaultProfile, fitted
from regionmatch.index.profiles.signature import Segmentation, Signature
from tests.index.encode import reference
from tests.support.changes import CHANGES

DEFAULT = DefaultProfile()

PHOTOS = ("astronaut", "chelsea", "coffee", "rocket", "camera", "coins", "immunohistochemistry", "brick")


def encode(pixels, mask=None):
    mask = np.ones(pixels.shape[:2], bool) if mask is None else mask
    [labels], signature = DEFAULT.encode([Picture(np.array(pixels, np.uint8, order="C"), mask, mask.shape[::-1])])
    return Segmentation(labels, Signature.of(DEFAULT, signature))


def photo(name):
    return decode(getattr(skimage.data, name)(), 128).pixels


@st.composite
def pictures(draw):
    """Noise in colour or grey, of any shape from one pixel up, with anything from one pixel to all of them visible."""
    random, sides = np.random.default_rng(draw(st.integers(0, 2**32))), st.sampled_from([1, 2, 7, 16, 33, 128])
    shape = draw(sides), draw(sides)
    pixels = random.integers(0, draw(st.sampled_from([1, 30, 256])), (*shape, draw(st.sampled_from([1, 3]))))
    mask = random.random(shape) < draw(st.sampled_from([0, 0.05, 0.6, 1]))
    mask.flat[random.integers(mask.size)] = True
    return np.broadcast_to(pixels, (*shape, 3)).astype(np.uint8, order="C"), mask


@pytest.mark.parametrize("visible", [1, 0.7])
@pytest.mark.parametrize("name", ["astronaut", "coffee", "coins"])
def test_features_agree_with_plain_numpy(name, visible):
    pixels = photo(name)
    mask = np.random.default_rng(0).random(pixels.shape[:2]) < visible
    attention = reference.frame(mask, 0.1)[2].astype(np.float32)
    means = cluster_colours(warped_planes(pixels.reshape(-1, 3)), attention.ravel())[2]
    expected = reference.features(pixels, mask, means, 0.1)
    assert set(expected) == set(FEATURES)
    for feature, values in zip(FEATURES, region_features(pixels, mask, 0.1)[2].T, strict=True):
        np.testing.assert_allclose(values, expected[feature], atol=3e-3, err_msg=feature)


@given(pictures())
def test_any_picture_gives_regions_that_its_labels_account_for(picture):
    labels, signature = encode(*picture)
    np.testing.assert_array_equal(labels >= 0, picture[1])
    counts = np.bincount(labels[labels >= 0])
    assert len(counts) == len(signature) <= 16
    assert counts.min() > 0
    assert signature.regions[:, :VALUES].min() > 0
    assert signature.regions.nbytes <= 448
    np.testing.assert_allclose(signature.areas / signature.areas.max(), counts / counts.max(), atol=1 / 255)
    assert np.isfinite(region_features(*picture, 0.1)[2]).all()


@given(pictures())
def test_neither_hidden_colours_nor_a_hidden_margin_change_a_signature(picture):
    pixels, mask = picture
    margin = (3, 9), (20, 0)
    other = np.pad(np.where(mask[..., None], pixels, 255 - pixels), (*margin, (0, 0)), constant_values=77)
    np.testing.assert_array_equal(encode(other, np.pad(mask, margin)).signature.regions, encode(*picture)[1].regions)


def test_flat_colours_become_regions_with_those_colours_and_no_spread():
    colours = np.array([(0, 0, 0), (128, 128, 128), (255, 255, 255), (0, 0, 255), (255, 0, 255), (0, 255, 0)], np.uint8)
    stripes = np.tile(np.repeat(np.arange(6), [10, 20, 30, 40, 8, 20]), (60, 1))
    labels, signature = encode(colours[stripes])
    rows = labels[0, np.searchsorted(stripes[0], range(6))]
    np.testing.assert_array_equal(labels, rows[stripes])
    np.testing.assert_allclose(signature.values[rows, :3], DEFAULT.flat_colours(colours), atol=1)
    np.testing.assert_allclose(signature.means[rows], reference.warped(colours).T, atol=1)
    assert signature.covariances.max() < 1


def test_covariances_hold_the_variances_of_the_warped_colours():
    pixels = np.random.default_rng(0).choice(np.array([117, 130], np.uint8), (64, 64, 1)).repeat(3, axis=2)
    signature = encode(pixels).signature
    assert len(signature) == 1
    spreads = np.sqrt(signature.covariances[0].diagonal())
    np.testing.assert_allclose(spreads, reference.warped(pixels).std(axis=(1, 2)), atol=0.6)


def test_no_colour_is_clipped():
    levels = np.arange(0, 256, 5, dtype=np.uint8)
    cube = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(-1, 3)
    stored = DEFAULT.flat_colours(cube)
    means = DEFAULT.gaussians(np.pad(stored, ((0, 0), (0, 3))))[0]
    assert (abs(means - reference.warped(cube).T) * fitted().matrix.diagonal()[:3]).max() < 0.51


def test_a_small_object_of_its_own_colour_keeps_a_region():
    pixels = photo("coffee")
    pixels[10:18, 100:108] = 30, 60, 220
    labels = encode(pixels).labels
    assert (labels == labels[12, 104]).sum() == (labels[10:18, 100:108] == labels[12, 104]).sum() == 64


def test_only_the_placed_values_know_of_place_or_of_the_rest_of_the_picture():
    knowing = fitted().matrix[len(OWN) :].any(axis=0)
    assert tuple(np.array(DEFAULT.columns)[knowing]) == DEFAULT.placed
    assert np.count_nonzero(fitted().matrix[:, :6]) == 6


@pytest.mark.parametrize("name", PHOTOS)
def test_a_mirror_changes_only_the_rounding(name):
    pixels = photo(name)
    np.testing.assert_allclose(encode(pixels[:, ::-1])[1].regions, encode(pixels)[1].regions.astype(int), atol=1)


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_photo_is_nearest_to_its_original(change):
    originals = [Image.fromarray(getattr(skimage.data, name)()).convert("RGB") for name in PHOTOS]
    copies = [CHANGES[change](original, np.random.default_rng(0)) for original in originals]
    stored, queries = ([rm.segment(image).signature for image in both] for both in (originals, copies))
    distances = [[rm.distance(query, other) for other in stored] for query in queries]
    assert np.argmin(distances, axis=1).tolist() == list(range(len(PHOTOS)))
