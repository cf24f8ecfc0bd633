import numpy as np
import pytest
from PIL import ImageColor

from regionmatch.index.colours.cells import cells_of, tones_of
from regionmatch.index.colours.names import named_range
from regionmatch.index.encode import lab_planes
from regionmatch.index.query.palette import parse_palette
from tests.index.colours.conftest import SWATCHES
from tests.support.painting import names


def cost(name, shade):
    [cell] = cells_of(tones_of(lab_planes(np.array([ImageColor.getrgb(shade)], np.uint8))))
    return named_range(name).costs[cell]


def test_a_swatch_is_all_one_colour_with_its_everyday_name_and_its_own_shade(folder, collection):
    for name, shades in SWATCHES.items():
        for number, shade in enumerate(shades):
            [colour] = collection.colours(folder / f"photos/swatch/{name}/{number}.png")
            assert (colour.name, colour.share) == (name, 1), shade
            assert ImageColor.getrgb(colour.hex) == pytest.approx(ImageColor.getrgb(shade), abs=12)


def test_a_name_finds_its_whole_range(folder, collection):
    for name in SWATCHES:
        hits = collection.search_palette(name, 2, within=folder / "photos/swatch")
        assert sorted(names(hits)) == [f"swatch/{name}/0.png", f"swatch/{name}/1.png"]


def test_a_hex_code_finds_its_shade_and_not_the_rest_of_the_range(folder, collection):
    first, *others = collection.search_palette("#000080", 3, within=folder / "photos/swatch")
    assert names([first]) == ["swatch/navy/0.png"]
    assert first.distance < 0.001 < 0.2 < others[0].distance


def test_every_css_name_is_a_range_that_holds_its_css_shade():
    assert {name for name in ImageColor.colormap if cost(name, name) > 0.5} == {"brown"}  # That one is a red.


@pytest.mark.parametrize(
    ("name", "inside", "outside"),
    [
        ("teal", "#1a8c84", "#2457b0"),
        ("gold", "#d4af37", "#f07020"),
        ("mustard", "#d0a920", "#5b5a34"),
        ("burgundy", "#6d1a2c", "red"),
        ("light blue", "#9fcdf0", "#2457b0"),
        ("dark grey", "#404040", "#e0e0e0"),
    ],
)
def test_other_names_are_ranges_too(name, inside, outside):
    assert cost(name, inside) < 0.5 < cost(name, outside)


def test_everyday_spellings_mean_the_same():
    given = "Navy Blue, navy-blue, Gray, GREY, Off White, olive_green, 'Dark Gray', Sky Blue"
    spelled = [named.name for named in parse_palette(given).ranges]
    assert spelled == ["navy", "navy", "grey", "grey", "offwhite", "olive", "darkgrey", "skyblue"]


def test_a_querys_name_searches_for_the_same_again(collection):
    hits = collection.search_palette("Navy Blue=30%, #c02020 20%")
    assert hits.query == "navy:0.3,#c02020:0.2"
    assert collection.search_palette(hits.query) == hits
