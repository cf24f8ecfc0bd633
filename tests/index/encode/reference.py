"""The default profile's features in plain NumPy, given the clusters' means."""

import numpy as np
from skimage.color import rgb2lab


def warped(pixels):
    light, a, b = np.moveaxis(rgb2lab(pixels), -1, 0)
    gain = (66 / (light + 16)) ** 0.25
    gain = gain * (22 / (gain * np.hypot(a, b) + 4)) ** 0.5
    return np.array([light, a * gain, b * gain])


def frame(mask, edge):
    """y, x and attention."""
    y, x = (np.indices(mask.shape) + 0.5) / np.reshape(mask.shape, (2, 1, 1)) - 0.5
    return y, x, mask * (edge + ((1 - 4 * x * x) * (1 - 4 * y * y)) ** 2)


def _around(plane, step):
    """What lies to the left, right, above and below, or 0 outside."""
    wide, (height, width) = np.pad(plane, step), plane.shape
    return [wide[y : y + height, x : x + width] for y, x in step * np.array([(1, 0), (1, 2), (0, 1), (2, 1)])]


def _rises(plane, mask, step):
    return [(side - plane) * seen for side, seen in zip(_around(plane, step), _around(mask, step), strict=True)]


def _texture(colours, mask, step, mean):
    left, right, above, below = _rises(colours[0], mask, step)
    gradient = (right - left) + 1j * (below - above)
    turned = mask * gradient**2 / (abs(gradient) ** 2 + 0.01) ** 0.75
    g, bend = mean(abs(turned) ** 2) + 0.5, mean(abs(left + right + above + below))
    xx, yy = mean(abs(left + right)), mean(abs(above + below))
    sides = [_rises(plane, mask, step) for plane in colours[1:]]
    return {
        "contrast": np.log(g),
        "evenness": mean(abs(turned)) ** 2 / g,
        "upright": mean(abs(gradient.real) - abs(gradient.imag)) / g,
        "square": mean((turned**2).real) / g,
        "straight": mean((turned.conj() * sum(_around(turned, min(2 * step, 8)))).real) / g,
        "ribbed": (xx - yy) / (g + bend),
        "saddle": (xx + yy - bend) / (g + bend),
        "fineness": np.log((bend + 0.5) / g),
        "sunken": mean(left + right + above + below) / (g + bend),
        "mottle": np.log(mean(sum(abs(side[1] - side[0]) + abs(side[3] - side[2]) for side in sides)) + 1),
    }


def features(pixels, mask, means, edge):
    """Each feature's value for each region, by name."""
    colours, (y, x, attention) = warped(pixels), frame(mask, edge)
    squares = ((np.moveaxis(colours, 0, -1) * [0.4, 1, 1] - means.T[:, None, None]) ** 2).sum(axis=-1)
    shares = (1 + squares / 20) ** -4
    shares *= attention / shares.sum(axis=0)

    def mean(plane):
        return (shares * plane).sum(axis=(1, 2)) / shares.sum(axis=(1, 2))

    named, mass = {}, shares.sum(axis=(1, 2)) / shares.sum()
    for name, plane in zip("laby", [*colours, y], strict=True):
        named |= {name: mean(plane), f"{name}_spread": np.sqrt(np.maximum(mean(plane**2) - mean(plane) ** 2, 0))}
    chroma = np.hypot(named["a"], named["b"])
    named |= {"chroma": chroma, "hue_a": named["a"] / (chroma + 5), "hue_b": named["b"] / (chroma + 5)}
    named |= {"log_l": np.log(named["l"] + 8), "y_offset": mean(y**2) ** 0.5, "x_offset": mean(x**2) ** 0.5}
    named |= {"log_mass": np.log(mass + 0.001), "log_large_mass": np.log(mass + 0.02)}
    textures = {}
    for step in (1, 2, 4, 8):
        textures |= {f"{name}_{step}": values for name, values in _texture(colours, mask, step, mean).items()}
        for axis in (np.s_[:2], np.s_[2:]):
            colours = [plane + sum(_rises(plane, mask, step)[axis]) / 4 for plane in colours]
    weights = np.sqrt(mass * (np.exp(textures["contrast_2"]) + 0.5)) * np.exp(-6 * mean(x**2 + y**2))
    whole = {f"picture_{name}": np.average(values, weights=weights) for name, values in textures.items()}
    return named | textures | whole
