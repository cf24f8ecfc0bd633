"""The cost of decoding and encoding on one core, beside the bare decode, the release and the scikit-image recipe.

python -m benchmarks.encoding [wang|release|recipe|camera]...
"""

import sys

import numpy as np
from skimage.color import rgb2lab
from skimage.segmentation import felzenszwalb

from benchmarks.beside_release import RELEASE, beside_release, processor
from benchmarks.measure import bare_decode, core_seconds, data_folder, labelled, print_ratio
from regionmatch.index.images.picture import decode
from regionmatch.index.profiles.default import DefaultProfile

DEFAULT = DefaultProfile()


def encode(file: bytes) -> object:
    return DEFAULT.encode([decode(file, DEFAULT.size)])


def scikit_image_recipe(file: bytes) -> object:
    """What a user would write. The scale gives about as many regions as the default has."""
    lab = rgb2lab(np.asarray(bare_decode(file)))
    labels = felzenszwalb(lab, scale=50 * 255, sigma=0, min_size=150)
    regions = [lab[labels == label] for label in range(labels.max() + 1)]
    return [(pixels.mean(axis=0), np.cov(pixels.T)) for pixels in regions]


def main(rows: list[str]) -> None:
    print(processor())
    paths = labelled("wang").paths[::2]
    wang = [path.read_bytes() for path in paths]
    if "wang" in rows:
        ours, bare, decoding = core_seconds([encode, bare_decode, lambda file: decode(file, DEFAULT.size)], wang)
        print(f"Wang: {1e3 * ours:.2f} ms an image, {1e3 * decoding:.2f} of it decoding; bare decode {1e3 * bare:.2f}")
        print_ratio("decode and encode, Wang: time over the bare decode's", ours / bare, at_most=1.7)
    if "release" in rows and RELEASE:
        ours, theirs = beside_release("encode", paths)
        print_ratio(f"decode and encode, Wang: speed over the release's ({1e3 * theirs:.2f} ms)", theirs / ours)
    if "recipe" in rows:
        ours, recipe = core_seconds([encode, scikit_image_recipe], wang[::5])
        name = f"decode and encode, Wang: speed over the scikit-image recipe's ({1e3 * recipe:.1f} ms)"
        print_ratio(name, recipe / ours, at_least=5)
    if "camera" in rows:
        photos = [path.read_bytes() for path in sorted((data_folder() / "camera").glob("*.jpg"))]
        ours, bare = core_seconds([encode, bare_decode], photos, rounds=15)
        print(f"12 MP: {1e3 * ours:.1f} ms an image; bare decode {1e3 * bare:.1f}")
        print_ratio("decode and encode, 12 MP photos: time over the bare decode's", ours / bare, at_most=1.15)


if __name__ == "__main__":
    main(sys.argv[1:] or ["wang", "release", "recipe", "camera"])
