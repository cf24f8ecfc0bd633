import pickle

import numpy as np
import pytest
from PIL import Image
from skimage import color, data, segmentation

from regionmatch.index.encode.moments import colour_moments
from regionmatch.index.errors import ImageError, UsageError
from regionmatch.index.images.picture import Picture, decode
from regionmatch.index.profiles.registry import get_profile
from regionmatch.index.profiles.signature import Signature
from tests.index.match.test_distances import costs

GAUSSIAN = ["partition", "mixture", "slic"]
PHOTO = decode(data.coffee(), 96).pixels
RAMP = np.linspace(0, 255, 40 * 64).astype(np.uint8).reshape(40, 64, 1).repeat(3, axis=2)
AWKWARD = [np.full((30, 40, 3), level, np.uint8) for level in (0, 255, (200, 30, 30))]
AWKWARD += [RAMP, PHOTO[:1, :1], PHOTO[:1], PHOTO[:, :1], PHOTO[:2, :2], PHOTO]


def picture(pixels, mask=True):
    return Picture(pixels.copy(), np.broadcast_to(mask, pixels.shape[:2]).copy(), pixels.shape[1::-1])


def segment(name, pixels, mask=True, **parameters):
    profile = get_profile(name, parameters)
    labels, regions = profile.segment(picture(pixels, mask))
    assert (labels.dtype, regions.dtype, regions.flags.c_contiguous) == (np.int32, np.float32, True)
    return labels, Signature(profile, regions)


def same_pieces(ours, theirs):
    return len(set(zip(ours.flat, theirs.flat, strict=True))) == len(np.unique(ours)) == len(np.unique(theirs))


def hsv_moments(pixels):
    hsv = color.rgb2hsv(pixels).reshape(-1, 3)
    return np.concatenate([hsv.mean(axis=0), hsv.std(axis=0)])


@pytest.mark.parametrize("name", GAUSSIAN)
@pytest.mark.parametrize("space", ["lab", "rgb", "hsv"])
def test_a_region_is_the_gaussian_of_its_pixels(name, space):
    labels, signature = segment(name, PHOTO, space=space, ridge=2)
    image = {"lab": color.rgb2lab(PHOTO), "rgb": PHOTO / 2.55, "hsv": 100 * color.rgb2hsv(PHOTO)}[space]
    assert len(signature) == labels.max() + 1 > 2
    for label in range(len(signature)):
        pixels = image[labels == label]
        assert signature.weights[label] == pytest.approx(len(pixels) / labels.size, rel=1e-5)
        np.testing.assert_allclose(signature.means[label], pixels.mean(axis=0), atol=1e-3)
        np.testing.assert_allclose(signature.covariances[label], np.cov(pixels.T, bias=True) + 2 * np.eye(3), atol=1e-2)


@pytest.mark.parametrize("name", [*GAUSSIAN, "moments"])
def test_flat_grey_and_tiny_images_give_finite_distances(name):
    for parameters in [{}, {"space": "lab"} if name == "moments" else {"space": "rgb", "ridge": 0.01}]:
        signatures = [segment(name, pixels, **parameters)[1] for pixels in AWKWARD]
        profile, regions = signatures[0].profile, np.concatenate([signature.regions for signature in signatures])
        assert np.isfinite(profile.points(regions[:, 2:])).all()
        for distance in profile.distances:
            found = costs(profile, distance, regions, regions, "3", np.zeros(6))
            assert (found.diagonal() == np.float32(3**0.5 if distance == "jensen-shannon" else 0)).all()


def test_the_widest_region_is_still_definite_in_float32():
    corners = 255 * np.array(list(np.ndindex(2, 2, 2)), np.uint8)
    for pair in np.ndindex(8, 8):
        signature = segment("partition", corners[None, pair], ridge=0.01)[1]
        assert np.linalg.eigvalsh(signature.covariances).min() > 0.008


@pytest.mark.parametrize("name", [*GAUSSIAN, "moments"])
def test_hidden_pixels_have_no_label_and_no_effect(name):
    y, x = np.indices(PHOTO.shape[:2])
    smoothing = {"sigma": 1} if name in ("partition", "slic") else {}
    for mask in (np.hypot(y - 30, x - 40) < 25, y == x, (y == 5) & (x == 7), (y % 9 == 0) & (x % 9 == 0)):
        labels, signature = segment(name, PHOTO, mask, **smoothing)
        assert np.array_equal(labels >= 0, mask)
        assert np.isfinite(signature.regions).all()
        assert signature == segment(name, np.where(mask[..., None], PHOTO, 255 - PHOTO), mask, **smoothing)[1]


def test_slic_gives_scikit_images_superpixels():
    photo = PHOTO.copy()
    photo[0, :2] = [[0], [255]]  # Or scikit-image would stretch the colours first.
    expected = segmentation.slic(photo, 20, 15)
    assert same_pieces(segment("slic", photo, segments=20, compactness=15)[0], expected)


@pytest.mark.parametrize("sigma", [0, 0.8])
def test_partition_gives_scikit_images_regions(sigma):
    expected = segmentation.felzenszwalb(color.rgb2lab(PHOTO), 100 * 255, sigma, 30)
    assert same_pieces(segment("partition", PHOTO, scale=100, smallest=30, neighbours=8, sigma=sigma)[0], expected)


def test_the_mixture_depends_on_the_image_and_its_seed_alone():
    first = segment("mixture", PHOTO)[1]
    segment("mixture", RAMP)
    assert segment("mixture", PHOTO)[1] == first
    assert not np.array_equal(segment("mixture", PHOTO, seed=1)[1].regions, first.regions)


@pytest.mark.parametrize("k", range(2, 7))
def test_the_default_mixture_finds_noisy_stripes(k):
    colours = np.array([(200, 60, 60), (60, 180, 70), (70, 80, 200), (210, 200, 70), (130, 130, 130), (180, 70, 190)])
    stripes = (np.arange(128) * k // 128).repeat(128).reshape(128, 128)
    for seed in range(5):
        noise = np.random.default_rng(seed).normal(0, 2 + seed, (128, 128, 3))
        assert same_pieces(segment("mixture", np.rint(colours[stripes] + noise).astype(np.uint8))[0], stripes)


def test_colour_moments_are_those_of_scikit_images_hsv():
    noise = np.random.default_rng(0).choice(np.array([0, 1, 127, 254, 255], np.uint8), (37, 53, 3))
    for pixels in [noise, *AWKWARD]:
        mask = np.arange(pixels.size // 3).reshape(pixels.shape[:2]) % 3 == 0
        np.testing.assert_allclose(colour_moments(picture(pixels, mask)), hsv_moments(pixels[mask]), atol=4e-6)
    assert not colour_moments(picture(AWKWARD[2]))[3:].any()


def test_moments_are_taken_on_the_papers_square():
    photo, profile = data.chelsea(), get_profile("moments")
    square = np.array(Image.fromarray(photo).resize((128, 128), Image.Resampling.BILINEAR))
    signature = segment("moments", decode(photo, profile.size).pixels)[1]
    np.testing.assert_allclose(signature.regions, [[1, 1, *hsv_moments(square)]], atol=4e-6)


@pytest.mark.parametrize(("space", "first"), [("rgb", "red"), ("lab", "lightness")])
def test_moments_can_be_taken_in_another_space(space, first):
    pixels = PHOTO[:64, :64]
    plain = pixels / 255 if space == "rgb" else (color.rgb2lab(pixels) + np.array([0, 128, 128])) / [100, 255, 255]
    signature = segment("moments", pixels, size=64, space=space)[1]
    np.testing.assert_allclose(signature.values[0], [*plain.mean(axis=(0, 1)), *plain.std(axis=(0, 1))], atol=1e-4)
    assert signature.columns[::3] == (first, f"{first}_spread")
    assert not segment("moments", AWKWARD[2], space=space)[1].values[0, 3:].any()


@pytest.mark.parametrize("name", [*GAUSSIAN, "moments"])
def test_a_palette_colour_is_the_mean_of_a_flat_image(name):
    signature = segment(name, AWKWARD[2])[1]
    profile = pickle.loads(pickle.dumps(signature.profile))
    assert profile == signature.profile
    np.testing.assert_allclose(profile.flat_colours(AWKWARD[2][0, :1]), signature.means[:1], rtol=1e-6)


@pytest.mark.parametrize("given", [{"ridge": 0}, {"size": 10**5}, {"space": "cmyk"}, {"k_min": 9, "k_max": 3}])
def test_absurd_parameters_are_refused(given):
    with pytest.raises(UsageError, match=next(iter(given))):
        get_profile("mixture", given)


def test_too_many_regions_to_match_are_refused():
    with pytest.raises(ImageError, match="coarser"):
        segment("partition", PHOTO, scale=0, smallest=1)
