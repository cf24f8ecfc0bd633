import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import ndimage
from scipy.cluster.hierarchy import fcluster, linkage
from skimage import color, segmentation

from regionmatch.index.encode.colour import lab
from regionmatch.index.encode.default.agglomeration import ward
from regionmatch.index.encode.papers.graph import grid_edges, partition
from regionmatch.index.encode.regions import region_statistics
from regionmatch.index.encode.thumbnail import grey_thumbnail
from regionmatch.index.images import Picture

seeds = st.integers(0, 2**32).map(np.random.default_rng)
sides = st.integers(1, 24)


def same_groups(a, b):
    return len(set(zip(a.ravel(), b.ravel(), strict=True))) == len(np.unique(a)) == len(np.unique(b))


def test_lab_agrees_with_scikit_image_over_the_whole_cube():
    levels = np.r_[0:16, 16:256:5, 255].astype(np.uint8)
    cube = np.stack(np.meshgrid(levels, levels, levels), axis=-1)
    np.testing.assert_allclose(lab(cube), color.rgb2lab(cube), atol=1e-3)


@given(seeds, sides, sides, st.sampled_from([1.0, 20.0, 200.0]), st.integers(1, 30))
def test_the_partition_agrees_with_scikit_image(random, height, width, scale, smallest):
    image = ndimage.gaussian_filter(random.uniform(0, 100, (height, width, 3)), (1, 1, 0)).astype(np.float32)
    mask = np.ones((height, width), bool)
    labels, count = partition(grid_edges(image, mask, 8), mask, scale, smallest)
    expected = segmentation.felzenszwalb(image.astype(float), scale * 255, sigma=0, min_size=smallest)
    assert same_groups(labels, expected)
    assert count == expected.max() + 1


@pytest.mark.parametrize("neighbours", [4, 8])
@given(seeds, sides, sides)
def test_a_flat_picture_is_partitioned_into_the_islands_of_its_mask(neighbours, random, height, width):
    mask = random.random((height, width)) < 0.55
    image = np.where(mask[..., None], 50, random.uniform(0, 100, (height, width, 3))).astype(np.float32)
    labels, count = partition(grid_edges(image, mask, neighbours), mask, 1.0, 5)
    islands, expected = ndimage.label(mask, ndimage.generate_binary_structure(2, neighbours // 4))
    np.testing.assert_array_equal(labels, islands - 1)
    assert count == expected


@given(seeds, st.integers(2, 70), st.integers(1, 16))
def test_ward_agrees_with_scipy_when_a_mass_is_so_many_equal_points(random, count, most):
    points, masses = random.normal(0, 20, (3, count)).astype(np.float32), random.integers(1, 5, count)
    clusters, means = ward(points, masses.astype(np.float32), most)
    expected = fcluster(linkage(np.repeat(points.T, masses, axis=0), "ward"), min(most, count), "maxclust")
    assert same_groups(np.repeat(clusters, masses), expected)
    for cluster, mean in enumerate(means.T):
        inside = clusters == cluster
        np.testing.assert_allclose(mean, np.average(points[:, inside], 1, masses[inside]), atol=1e-3)


@given(seeds, st.integers(1, 6))
def test_region_statistics_agree_with_numpy(random, count):
    labels = random.permutation(np.arange(120) % (count + 1) - 1).astype(np.int32).reshape(10, 12)
    image = random.uniform(-100, 100, (10, 12, 3)).astype(np.float32)
    for label, (area, mean, covariance) in enumerate(zip(*region_statistics(labels, image, count), strict=True)):
        pixels = image[labels == label].astype(float)
        assert area == len(pixels)
        np.testing.assert_allclose(mean, pixels.mean(axis=0), atol=1e-9)
        np.testing.assert_allclose(covariance, np.cov(pixels.T, bias=True), atol=1e-7)


@given(seeds, sides, sides, st.sampled_from([0.7, 1]))
def test_a_thumbnail_is_the_mean_luma_of_each_cell_with_hidden_pixels_as_grey(random, height, width, seen):
    pixels, mask = random.integers(0, 256, (height, width, 3), np.uint8), random.random((height, width)) < seen
    fine = np.where(mask, pixels @ [77, 150, 29] / 256, 128).repeat(8, 0).repeat(8, 1)
    expected = np.floor(fine.reshape(8, height, 8, width).mean((1, 3)) + 0.5)
    np.testing.assert_array_equal(grey_thumbnail(Picture(pixels, mask, (width, height))), expected.ravel())
