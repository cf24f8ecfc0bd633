import numpy as np
import pytest

import regionmatch as rm


@pytest.mark.parametrize("profile", ["default", "partition", "moments"])
@pytest.mark.parametrize("space", ["lab", "rgb", "hsv"])
def test_a_signature_gives_true_colours_and_areas_under_every_profile(profile, space):
    teal, gold = (20, 140, 150), (230, 180, 30)
    pixels = np.full((64, 64, 3), teal, np.uint8)
    if profile != "moments":
        pixels[:16] = gold
    signature = rm.segment(pixels, profile=profile, set={} if profile == "default" else {"space": space}).signature
    largest = np.argsort(-signature.areas)
    expected = [teal] if profile == "moments" else [teal, gold]
    np.testing.assert_allclose(signature.colours[largest], expected, atol=8)
    np.testing.assert_allclose(signature.areas[largest], [1] if profile == "moments" else [0.75, 0.25], atol=0.01)
