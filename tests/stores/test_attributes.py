"""A store of format 1 has built-in attributes as it is, and takes a table without decoding."""

from datetime import UTC, datetime

from PIL import Image

import regionmatch as rm
from regionmatch.index.store.attributes import attributes_of
from tests.stores.frozen import each
from tests.stores.test_migration import DEFAULT
from tests.support.world import snapshot


@each(DEFAULT)
def test_an_old_store_has_built_in_attributes_and_takes_a_table(frozen, store, images, tmp_path):
    def attributes():
        held = snapshot(store)
        return attributes_of(held).of(held.find(frozen.key(name)))

    name = min(frozen.signatures)
    file = (images / name).stat()
    known = {"bytes": file.st_size, "modified": datetime.fromtimestamp(int(file.st_mtime), UTC).replace(tzinfo=None)}
    assert attributes() == known
    assert list(rm.status(store).attributes) == ["width", "height", "bytes", "modified", "taken"]
    (tmp_path / "table.csv").write_text(f"file,kind\n{name},Hat\n")
    assert frozen.index(store, images, attributes=tmp_path / "table.csv").encoded == 0
    width, height = Image.open(images / name).size
    assert attributes() == known | {"kind": "Hat", "width": width, "height": height}
