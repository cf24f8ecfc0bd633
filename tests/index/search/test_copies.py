"""`Collection.copies` and `query --copies`."""

import io
import json
import shutil
import subprocess
import sys
import tarfile

import numpy as np
import pytest
from PIL import Image

import regionmatch as rm
from regionmatch.cli import run
from tests.support.editing import EDITS, edited, jpeg, sample
from tests.support.painting import indexed, landscape, names
from tests.support.world import in_this_thread, put

PHOTOS = {"cafe/coffee.png": "coffee.png", "space/astronaut.png": "astronaut.png", "space/rocket.png": "rocket.jpg"}


def archive(folder, others=0, **options):
    random = np.random.default_rng(0)
    pictures = {name: np.array(sample(source)) for name, source in PHOTOS.items()}
    return indexed(folder, pictures | {f"{n}.png": landscape(random, (48, 32)) for n in range(others)}, **options)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """It has more images than a search checks, so the right one must be among the suspects."""
    return archive(tmp_path_factory.mktemp("archive"), others=60)


@pytest.fixture
def collection(store):
    with rm.open(store) as opened:
        yield opened


@pytest.mark.parametrize("kind", EDITS)
def test_each_edit_finds_its_original_and_nothing_else(collection, kind):
    found = collection.copies(edited(sample("coffee.png"), kind))
    assert (names(found), found[0].changes, found.unchecked) == (["cafe/coffee.png"], [EDITS[kind][0]], 0)


def test_an_absent_photo_has_no_copies(collection):
    assert collection.copies(sample("chelsea.png")) == []


def test_a_copy_has_no_changes_in_whatever_form_it_is_given(collection):
    photo = sample("astronaut.png")
    for image in (photo, np.array(photo), photo.convert("RGBA"), jpeg(photo, 90), io.BytesIO(jpeg(photo, 90))):
        [hit] = collection.copies(image)
        assert (hit.changes, hit.outline) == ([], ((0, 0), (1, 0), (1, 1), (0, 1)))


def test_a_photo_finds_all_its_stored_edits_with_its_copy_first_and_k_limits_them(tmp_path):
    photo = sample("astronaut.png")
    edits = {f"{kind}.png": np.array(Image.open(io.BytesIO(edited(photo, kind)))) for kind in EDITS}
    with rm.open(indexed(tmp_path, edits | {"z.png": np.array(photo)})) as collection:
        assert names(collection.copies(photo)) == ["z.png", *sorted(edits)]
        assert len(collection.copies(photo, 3)) == 3


def test_hits_lie_within_the_filter(collection, store):
    photo = sample("coffee.png")
    assert len(collection.copies(photo, within=store.parent / "photos/cafe")) == 1
    assert collection.copies(photo, within=store.parent / "photos/space") == []


@pytest.mark.parametrize("profile", ["moments", "partition"])
def test_other_profiles_find_edits_too(tmp_path, profile):
    with rm.open(archive(tmp_path, others=30, profile=profile)) as collection:
        for kind in ("crop-50", "quarter-turn", "screenshot"):
            assert names(collection.copies(edited(sample("coffee.png"), kind))) == ["cafe/coffee.png"]


def test_sources_in_an_archive_on_s3_are_checked(tmp_path, upload):
    path = put(tmp_path, {"coffee.jpg": jpeg(sample("coffee.png"))}) / "coffee.jpg"
    with tarfile.open(tmp_path / "all.tar", "w") as packed:
        packed.add(path, path.name)
    bucket = upload({"all.tar": (tmp_path / "all.tar").read_bytes()})
    with in_this_thread():
        rm.build(f"{bucket}/all.tar", tmp_path / "store")
    [hit] = rm.open(tmp_path / "store").copies(edited(sample("coffee.png"), "mirror"))
    assert (hit.key, hit.changes) == (f"{bucket}/all.tar/coffee.jpg", ["mirrored"])


def test_a_changed_file_is_counted_and_never_a_hit_and_with_no_file_left_there_is_no_answer(tmp_path):
    collection, photo = rm.open(archive(tmp_path)), sample("coffee.png")
    photo.save(tmp_path / "photos/space/rocket.png")
    found = collection.copies(photo)
    assert (names(found), found.unchecked) == (["cafe/coffee.png"], 1)
    shutil.rmtree(tmp_path / "photos")
    with pytest.raises(rm.ReadError, match="none of the 3 stored images"):
        collection.copies(photo)


def test_the_command_answers_as_python_does_and_goes_on_after_a_bad_image(collection, store, tmp_path, capsys):
    put(tmp_path, {"bad.jpg": b"no image", "found.jpg": edited(sample("coffee.png"), "mirror")})
    command, found = ["query", "--store", str(store), "--copies"], str(tmp_path / "found.jpg")
    assert run([*command, found, "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer == collection.copies(found).json()
    assert (answer["query"], answer["hits"][0]["changes"], answer["unchecked"]) == (found, ["mirrored"], 0)
    assert run([*command, str(tmp_path / "bad.jpg"), found]) == 1
    out, err = capsys.readouterr()
    assert out.endswith("coffee.png  mirrored\n")
    assert "bad.jpg: not a JPEG" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--palette", "red"], "--copies takes one or more images"), (["a.jpg", "--expand"], "cannot go with --expand")],
)
def test_the_command_refuses_what_does_not_go_with_copies(store, capsys, arguments, message):
    assert run(["query", "--store", str(store), "--copies", *arguments]) != 0
    assert message in capsys.readouterr().err


def test_a_plain_search_does_not_load_opencv(store):
    program = "import sys, regionmatch as rm; rm.open(sys.argv[1]).search(sys.argv[2]); sys.exit('cv2' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, store, store.parent / "photos/cafe/coffee.png"], check=True)
