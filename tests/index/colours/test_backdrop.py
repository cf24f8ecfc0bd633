import numpy as np
import pytest
from skimage.color import lab2rgb, rgb2lab

import regionmatch as rm
from regionmatch.index.colours import colours_of
from regionmatch.index.colours.backdrop import lumas_of
from tests.index.colours.conftest import BACKDROPS, plain, shirt
from tests.support.painting import indexed, names


@pytest.mark.parametrize("backdrop", [*BACKDROPS, "vignette", "clear"])
def test_a_product_has_the_same_colours_on_any_backdrop(shares, backdrop):
    found = shares(f"on/{backdrop}")
    assert list(found) == ["red", "yellow"]
    assert found == pytest.approx({"red": 0.7, "yellow": 0.3}, abs=0.08)


def test_backdrop_counts_it_after_all(shares):
    assert shares("on/white", backdrop=True) == pytest.approx({"white": 0.64, "red": 0.25, "yellow": 0.11}, abs=0.02)


@pytest.mark.parametrize(
    ("name", "colour"),
    [("white", "white"), ("outlined", "white"), ("black-on-black", "black"), ("grey-cut-out", "grey")],
)
def test_a_shirt_in_the_colour_of_its_surround_keeps_that_colour(shares, name, colour):
    assert shares(f"shirt/{name}")[colour] > 0.6


@pytest.mark.parametrize("name", ["horizon", "sky", "field", "bird", "flag"])
def test_a_sky_a_field_and_a_stripe_are_no_backdrop(shares, name):
    assert shares(f"scene/{name}") == shares(f"scene/{name}", backdrop=True)


def test_white_finds_white_shirts_and_not_all_that_stands_on_white(folder, collection):
    def found(**options):
        return set(
            names(collection.search_palette("white=30%", within=folder / "photos/shirt", threshold=0.2, **options))
        )

    assert found() == {"shirt/white.png", "shirt/outlined.png"}
    assert found(backdrop=True) == found() | {"shirt/black.png"}


def test_a_shade_with_the_backdrop_is_scored_by_area_and_colour_alone(collection):
    hits = collection.search_palette("#ffffff", len(collection), backdrop=True)
    for hit in hits:
        signature = collection.signature(hit.key)
        squares = ((signature.lab - [100, 0, 0]) ** 2).sum(axis=1)
        assert hit.distance == pytest.approx(signature.areas @ (squares / (squares + 50**2)), abs=0.005)


@pytest.mark.parametrize("backdrop", [False, True])
def test_an_explanation_gives_the_searchs_distance_and_shows_the_backdrop_only_if_it_counts(
    folder, collection, backdrop
):
    key, palette = folder / "photos/on/white.png", "white:0.3,#c02020:0.2"
    [hit] = collection.search_palette(palette, within=[key], backdrop=backdrop)
    why = collection.explain_palette(palette, key, backdrop=backdrop)
    assert why.distance == hit.distance == pytest.approx(sum(pair.share for pair in why.pairs), abs=1e-6)
    white = collection.signature(key).lab[:, 0].argmax()
    assert (white in [pair.stored_region for pair in why.pairs]) == backdrop


def test_rows_have_the_same_colours_alone_together_and_remembered(folder):
    with rm.open(folder / "store") as alone, rm.open(folder / "store") as together:
        rows = np.random.default_rng(0).permutation(alone.snapshot.rows)
        expected = [alone.colours(alone.snapshot.key(row)) for row in rows]
        assert colours_of(together.snapshot, rows) == expected == colours_of(together.snapshot, rows)
        assert colours_of(together.snapshot, rows[:0]) == []


@pytest.mark.parametrize("profile", ["partition", "mixture", "slic"])
def test_the_papers_profiles_leave_the_backdrop_out_too(tmp_path, profile):
    with rm.open(indexed(tmp_path, {"a.png": shirt(plain("white"), "#1f2a48")}, profile=profile)) as collection:
        first = collection.colours(tmp_path / "photos/a.png")[0]
        assert (first.name, first.share) == ("navy", pytest.approx(1, abs=0.15))
        assert collection.search_palette("navy")[0].distance < 0.4 < collection.search_palette("white")[0].distance


def test_a_regions_level_is_that_of_its_pixels_in_a_thumbnail():
    lab = rgb2lab(np.random.default_rng(0).integers(0, 256, (500, 3), np.uint8))
    expected = lab2rgb(lab) @ [77, 150, 29] * 255 / 256
    assert lumas_of(lab.T.astype(np.float32, order="C")) == pytest.approx(expected, abs=0.5)
