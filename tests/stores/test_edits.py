"""Stores of every released format answer `copies` as they are."""

from PIL import Image, ImageOps

import regionmatch as rm
from tests.stores.frozen import PLAIN, each


@each(PLAIN)
def test_a_store_of_each_profile_finds_a_copy_and_a_mirror_image(frozen, store, images):
    name = "gallery/scene-6.png"
    with rm.open(store, root=f"{frozen.root}={images}") as collection:
        for image, changes in ((images / name, []), (ImageOps.mirror(Image.open(images / name)), ["mirrored"])):
            assert [(frozen.name(hit.key), hit.changes) for hit in collection.copies(image)] == [(name, changes)]
