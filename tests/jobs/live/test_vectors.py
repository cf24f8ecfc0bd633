import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

import regionmatch as rm
from tests.support.world import counts, picture

pytestmark = pytest.mark.usefixtures("inline")


def test_an_uploads_own_vector_is_searched_and_survives_a_rebuild(photos, store, tmp_path):
    vectors = pa.table({"url": sorted(map(str, photos.iterdir())), "v": np.eye(4).tolist()})
    parquet.write_table(vectors, table := tmp_path / "list.parquet")
    chosen = {"profile": "neural", "set": {"vectors": "v"}}
    rm.build(table, store, **chosen)
    with rm.writer(store, uploads=tmp_path / "new") as writer:
        for vector in None, [1, 2], [0, 0, np.nan, 1]:
            with pytest.raises(rm.UsageError, match="vector"):
                writer.add(picture(9), "a", vector=vector)
        writer.add(picture(9), "a", vector=np.float32([0.1, 0.7, -0.3, 0.2]))
    assert counts(rm.build([table, tmp_path / "new"], store)) == {"unchanged": 5}
    rm.build(tmp_path / "new", tmp_path / "rebuilt", **chosen)
    for location in store, tmp_path / "rebuilt":
        [hit] = rm.open(location).search_vector([1, 7, -3, 2], k=1)
        assert (hit.id, hit.distance) == ("a", pytest.approx(0, abs=1e-4))
