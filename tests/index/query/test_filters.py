import pytest

import regionmatch as rm
from tests.support.painting import keys, names
from tests.support.world import in_this_thread

RED = {f"red/{number}.png" for number in range(6)}


def allowed(collection, within):
    return set(names(collection.search_palette("grey", 100, within=within)))


def test_a_folder_means_the_same_however_it_is_written(flags, collection, monkeypatch, tmp_path):
    (tmp_path / "link").symlink_to(flags.photos)
    for within in (flags.photos / "red", f"{flags.photos}/red/", "red", "photos/red/", tmp_path / "link/red", ["red"]):
        assert allowed(collection, within) == RED
    monkeypatch.chdir(flags.photos / "red")
    assert allowed(collection, ".") == allowed(collection, "../red") == RED


def test_the_start_of_a_name_is_a_prefix_only_where_no_folder_has_it(flags, collection):
    assert allowed(collection, f"{flags.photos}/red-less/1") == {f"red-less/{n}.png" for n in (1, 10, 11)}
    assert allowed(collection, f"{flags.photos}/red-less/1/") == allowed(collection, "nowhere") == set()
    (flags.photos / "re").mkdir()
    assert allowed(collection, flags.photos / "re") == set()


def test_there_are_k_hits_whenever_k_qualify(flags, collection):
    query = flags.photos / "pink/5.png"
    everything = collection.search(query, 100)
    for options in ({}, {"expand": True}, {"box": (0, 0, 90, 90)}):
        assert set(names(collection.search(query, 6, within="red", **options))) == RED
    assert collection.search(query, 4, within=everything[-6:]) == everything[-6:-2]
    assert len(collection.similar(query, 6, within="pink")) == 5


@pytest.mark.parametrize("strangers", [1, 100])
def test_a_list_takes_keys_and_ids_and_passes_over_what_was_never_indexed(flags, tmp_path, strangers):
    paths = [str(flags.photos / name) for name in sorted(RED)]
    (tmp_path / "list.csv").write_text("url,id\n" + "".join(f"{path},{7 + n}\n" for n, path in enumerate(paths)))
    with in_this_thread():
        rm.build(tmp_path / "list.csv", tmp_path / "store")
    unknown = [f"{number}.jpg" for number in range(strangers)]
    with rm.open(tmp_path / "store") as collection:
        assert sorted(keys(collection.similar("7", within={paths[1], "9", 10, "8", *unknown}))) == paths[1:4]
        assert keys(collection.similar(7, within="9")) == [paths[2]]
        assert collection.similar("7", within=[]) == []
        assert collection.explain("7", "8").distance == collection.similar("7", within=["8"])[0].distance
        with pytest.raises(rm.UnknownKeyError, match="none of the keys"):
            collection.similar("7", within=unknown)
