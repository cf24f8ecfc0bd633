import itertools

import numpy as np
import pytest
from PIL import ImageColor
from skimage.color import rgb2lab

import regionmatch as rm
from regionmatch.index.match.signatures import VALUES
from regionmatch.index.profiles.default import DefaultProfile
from regionmatch.index.query.palette import parse_palette
from tests.support.painting import indexed, names, stripes

DEFAULT = DefaultProfile()

COLOURS = ("#c0392b", "gold", "navy", "forestgreen", "white", "black")
SHARES = ((0.2, 0.8), (0.5, 0.5), (0.8, 0.2))
PALETTES = [dict(zip(pair, shares, strict=True)) for pair in itertools.combinations(COLOURS, 2) for shares in SHARES]
PALETTES += [dict(zip(COLOURS, shares, strict=False)) for shares in itertools.permutations((0.6, 0.3, 0.1))]


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    """Two pictures for each palette, in shades a little off its own."""
    random, pictures = np.random.default_rng(0), {}
    for (number, palette), copy in itertools.product(enumerate(PALETTES), "ab"):
        shades = [ImageColor.getrgb(colour) + random.integers(-6, 7, 3) for colour in palette]
        pictures[f"{number}/{copy}.png"] = stripes(shades, list(palette.values()), random)
    with rm.open(indexed(tmp_path_factory.mktemp("palettes"), pictures)) as collection:
        yield collection


def palettes_of(hits):
    return [PALETTES[int(name.split("/")[0])] for name in names(hits)]


def test_images_of_those_colours_in_those_shares_come_first(painted):
    for palette in PALETTES:
        assert palettes_of(painted.search_palette(palette, 2)) == [palette, palette]


def test_stored_colours_are_read_as_lab():
    colours = np.random.default_rng(0).integers(0, 256, (500, 3), np.uint8)
    regions = np.pad(DEFAULT.flat_colours(colours), [(0, 0), (VALUES, 0)]).astype(np.uint8)
    assert np.linalg.norm(DEFAULT.lab(regions).T - rgb2lab(colours), axis=1).max() < 1.5


def test_near_shades_count(painted):
    assert palettes_of(painted.search_palette("firebrick:.8,#ffcc11:.2", 2)) == 2 * [{"#c0392b": 0.8, "gold": 0.2}]


def test_shares_under_one_leave_the_rest_free_and_a_region_gives_only_its_area(painted):
    enough = sum(palette.get("gold", 0) >= 0.45 for palette in PALETTES)
    found = palettes_of(painted.search_palette({"gold": 0.45}, 2 * enough))
    assert all(palette.get("gold", 0) >= 0.45 for palette in found)


@pytest.mark.parametrize(
    "given",
    [
        "#ff0000:0.6,#ffd700:0.4",
        " #FF0000 = 60% ; #Ffd700 = 40 % ,",
        "ff0000 60%, #ffd700",
        "rgb(255, 0, 0):.6\nhsl(50.6, 100%, 50%)",
        "#f00:60,ffd700:40",
        {"#f00": 3, (255, 215, 0): 2},
        {"#f00": "60%", "#ffd700": None},
        ["#f00:0.6", "#ffd700"],
        [("#f00", 0.6), (np.array([255, 215, 0]), np.float64(0.4))],
    ],
)
def test_a_palette_means_the_same_in_every_form(given):
    colours, shares, _ = parse_palette(given)
    assert colours.tolist() == [[255, 0, 0], [255, 215, 0]]
    assert shares == pytest.approx([0.6, 0.4])


def test_colours_without_shares_are_equal():
    assert str(parse_palette("red, light blue")) == "red:0.5,lightblue:0.5"
    assert str(parse_palette((1, 2, 3))) == "#010203:1"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("", "1 to 16 colours"),
        ("red:30", "0.3 or 30%"),
        (["red"] * 17, "1 to 16 colours"),
        ("red," * 600, "characters"),
        (None, "a palette is"),
        ("reddish", "'reddish' is not a colour"),
        ("red gold", "commas between"),
        ("rgb(300,0,0)", "not a colour"),
        ("red:0,6", "share of 'red'"),
        ("red:", "share of 'red'"),
        ({"red": -1}, "above 0"),
        ({"red": np.nan}, "above 0"),
        ("red:60,gold", "give every colour a share"),
    ],
)
def test_a_bad_palette_is_refused(given, message):
    with pytest.raises(rm.UsageError, match=message):
        parse_palette(given)


@pytest.mark.parametrize("options", [{"expand": True}, {"box": (0, 0, 9, 9)}, {"weights": "uniform"}])
def test_options_for_images_are_refused(painted, options):
    with pytest.raises(rm.UsageError, match="a palette is matched by area"):
        painted.search_palette("red", **options)
