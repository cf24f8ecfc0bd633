"""Accents may be composed, as keyboards type them, or apart, as a Mac stores them. Either spelling names a file."""

import shutil
import unicodedata
from functools import partial

import pytest

import regionmatch as rm
from tests.support.making import photo, saved, write
from tests.support.stores import inline  # noqa: F401

NFC, NFD = (partial(unicodedata.normalize, form) for form in ("NFC", "NFD"))
pytestmark = pytest.mark.usefixtures("inline")


@pytest.mark.parametrize(("stored", "typed"), [(NFD, NFC), (NFC, NFD)])
def test_either_spelling_names_a_folder_or_a_file(tmp_path, stored, typed):
    home, store = tmp_path / typed("Zoë"), tmp_path / "store"  # One path holds both spellings.
    names = ["Été/Café/crème.png", "Été/Café/b.png", "Été/Cafés/c.png", "Été/Privé/d.png"]
    write(home, {stored(name): saved(photo(32, 32, seed), "PNG") for seed, name in enumerate(names)})
    keys, source = [f"{home}/{stored(name)}" for name in names], home / typed("Été")
    assert rm.build(source, store, exclude=typed("Privé")).images == 3
    assert rm.build(home / stored("Été"), store, exclude=typed("/Priv?/")).version == 1
    query = f"{home}/{typed(names[0])}"
    with rm.open(store) as collection:
        assert collection.search(query)[0].key == keys[0]
        shutil.rmtree(home)  # The store alone must know.
        assert query in collection
        assert {hit.key for hit in collection.similar(query)} == set(keys[1:3])
        for within, allowed in [
            (source / typed("Café"), 2),
            (typed("Café"), 2),
            ([query], 1),
            (f"{source}/{typed('Café/crè')}", 1),
        ]:
            assert {hit.key for hit in collection.search_palette("red", within=within)} == set(keys[:allowed])
    assert rm.forget(source, store).removed == 3


def test_a_key_that_is_spelled_exactly_wins_and_an_id_has_both_spellings(tmp_path):
    write(
        tmp_path / "photos", {form("é.png"): saved(photo(32, 32, seed), "PNG") for seed, form in enumerate((NFC, NFD))}
    )
    (tmp_path / "list.csv").write_text(f"url,id\nphotos/{NFC('é.png')},{NFD('réf')}\nphotos/{NFD('é.png')},\n")
    rm.build(tmp_path / "list.csv", tmp_path / "store")
    composed, apart = (f"{tmp_path}/photos/{form('é.png')}" for form in (NFC, NFD))
    with rm.open(tmp_path / "store") as collection:
        assert [collection.similar(name)[0].key for name in (composed, apart, NFC("réf"))] == [apart, composed, apart]


def test_a_macs_photo_library_is_passed_over_unless_it_is_the_source(tmp_path):
    library = "Photos Library.photoslibrary"
    write(
        tmp_path / "Pictures",
        {name: saved(photo(32, 32, 0), "JPEG") for name in ("a.jpg", f"{library}/originals/b.jpg")},
    )
    assert rm.build(tmp_path / "Pictures", tmp_path / "store").images == 1
    assert rm.build(tmp_path / "Pictures" / library / "originals", tmp_path / "store").images == 2
    assert rm.build(tmp_path / "Pictures", tmp_path / "store").images == 2
