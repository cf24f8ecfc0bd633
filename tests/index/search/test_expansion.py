import numpy as np
import pytest
from scipy.spatial.distance import cdist

import regionmatch as rm
from regionmatch.index.match.signatures import VALUES, WEIGHT, Signatures
from regionmatch.index.profiles.default import KNEE, DefaultProfile
from regionmatch.index.search import expand, neighbours
from tests.support.painting import indexed, keys, names, stripes

DEFAULT = DefaultProfile()


def relaxed(first, second):
    gaps = cdist(first[:, VALUES:], second[:, VALUES:])
    costs = gaps / (gaps + KNEE)
    return np.average(costs.min(axis=1), weights=first[:, WEIGHT]) + np.average(costs.min(axis=0), weights=second[:, 0])


@pytest.mark.parametrize("count", [4, neighbours.PROPOSALS + 1, 90])
def test_the_neighbours_are_those_of_the_plain_formula(count):
    """Groups of ten like images, with 1 to 40 regions each."""
    random, width = np.random.default_rng(count), VALUES + len(DEFAULT.columns)
    centres = random.integers(30, 220, (9, width))
    sizes = random.integers(1, 41, count)
    images = [(centres[n // 10] + random.integers(-20, 21, (size, width))).astype("u1") for n, size in enumerate(sizes)]
    expected = np.array([[relaxed(first, second) for second in images] for first in images])
    np.fill_diagonal(expected, np.inf)
    found, distances = neighbours.nearest_neighbours(DEFAULT, Signatures.of(images), 4)
    assert distances == pytest.approx(np.sort(expected)[:, :4], rel=1e-5)
    assert np.array_equal(found, np.where(np.isinf(distances), -1, np.argsort(expected)[:, :4]))


def test_diffusion_solves_its_linear_system():
    random = np.random.default_rng(0)
    gaps = cdist(*2 * [random.random((60, 3))]) + 9 * np.eye(60)
    near, weights, sources = gaps.argsort()[:, :8].copy(), random.random((60, 8)), random.random(60)
    directed = np.zeros((60, 60))
    np.put_along_axis(directed, near, weights, 1)
    edges = np.sqrt(directed * directed.T) + expand.ONE_SIDED * (directed + directed.T)
    degrees = edges.sum(axis=1)
    step = expand.DAMPING * edges / np.sqrt(np.outer(degrees, degrees))
    rest = np.eye(60) - np.linalg.matrix_power(step, expand.STEPS + 1)
    expected = np.linalg.solve(np.eye(60) - step, rest @ sources) * degrees**-0.25
    assert expand._diffuse(near, weights, sources) == pytest.approx(expected)


@pytest.fixture(scope="module")
def chains(tmp_path_factory):
    """Two chains of 60 pictures that slowly lighten, and copies of the first."""
    random = np.random.default_rng(0)
    pictures = {
        f"{chain}/{step:02}.png": stripes([np.add(tint, 3 * step), (20, 20, 20)], [0.7, 0.3], random, noise=0)
        for chain, tint in {"warm": (70, 45, 40), "cool": (40, 45, 70)}.items()
        for step in range(60)
    }
    pictures |= {f"warm/copy{number}.png": pictures["warm/00.png"] for number in range(2)}
    with rm.open(indexed(tmp_path_factory.mktemp("chains"), pictures)) as collection:
        yield collection, pictures


def test_a_chain_of_like_images_reaches_ones_that_look_different(chains):
    collection, pictures = chains
    plain, expanded = (collection.search(pictures["cool/10.png"], 60, expand=flag) for flag in (False, True))
    right = [sum(name.startswith("cool") for name in names(hits)) for hits in (plain, expanded)]
    assert right[0] + 5 <= right[1]


def test_copies_stay_first_and_do_not_cut_the_query_off(chains):
    collection, pictures = chains
    hits = collection.search(pictures["warm/00.png"], 15, expand=True)
    assert names(hits[:3]) == ["warm/00.png", "warm/copy0.png", "warm/copy1.png"]
    assert all(name.startswith("warm") for name in names(hits))


def test_only_the_heads_order_changes(chains, monkeypatch):
    monkeypatch.setattr(expand, "HEAD", 80)
    collection, pictures = chains
    plain, expanded = (collection.search(pictures["cool/10.png"], 200, expand=flag) for flag in (False, True))
    assert plain[:80] != expanded[:80]
    assert (sorted(plain[:80]), plain[80:]) == (sorted(expanded[:80]), expanded[80:])


@pytest.mark.parametrize("options", [{}, {"expand": True}, {"box": (10, 10, 80, 50)}, {"within": "warm"}])
def test_a_shorter_list_is_the_start_of_a_longer_one(chains, options):
    collection, _ = chains
    key = collection.keys()[63]
    longest = collection.similar(key, 100, **options)
    assert key not in keys(longest)
    for k in range(1, 100, 2):
        assert collection.similar(key, k, **options) == longest[:k]


@pytest.mark.parametrize("profile", ["default", "partition", "moments"])
@pytest.mark.parametrize("count", [1, 4, 30])
def test_small_stores_of_any_profile_expand(flags, tmp_path, profile, count):
    pictures = dict(list(flags.pictures.items())[:count])
    with rm.open(indexed(tmp_path, pictures, profile=profile)) as collection:
        plain, expanded = (collection.search(pictures["red/0.png"], 50, expand=flag) for flag in (False, True))
    assert (plain[0], sorted(plain)) == (expanded[0], sorted(expanded))
