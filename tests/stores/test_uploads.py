"""Uploading to a store that a release wrote."""

import regionmatch as rm
from regionmatch.index.store.manifest import FORMAT
from tests.stores.frozen import PLAIN, each


@each(PLAIN)
def test_an_upload_gets_the_stores_own_signature_and_leaves_the_other_images_as_they_were(
    frozen, store, images, tmp_path
):
    name = min(frozen.signatures)
    with rm.writer(store, uploads=tmp_path / "new") as writer:
        writer.add(images / name, "uploaded", attributes={"year": 2012})
        [hit] = rm.open(store).similar(frozen.key(name), where={"year": 2012})
        assert (hit.id, rm.status(store).format) == ("uploaded", FORMAT)
        assert rm.open(store).signature(hit).regions.tolist() == frozen.signatures[name]["regions"]
        writer.remove("uploaded")
    rm.forget(tmp_path / "new", store, progress=False)
    frozen.check(store, images)
