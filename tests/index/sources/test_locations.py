import pytest

from regionmatch.index.errors import UsageError
from regionmatch.index.sources.locations import locate, normalise, parse_roots, under


def test_every_spelling_of_a_folder_gives_one(tmp_path, monkeypatch):
    folder = tmp_path / "my photos"
    (folder / "inner").mkdir(parents=True)
    (tmp_path / "link").symlink_to(folder)
    (tmp_path / "deep").symlink_to(folder / "inner")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    spellings = [folder, "my photos/", "./my photos//", "~/my photos", "link", "deep/..", folder.as_uri(), f"/{folder}"]
    assert {normalise(spelling) for spelling in spellings} == {str(folder)}


def test_s3_urls_are_tidied_and_keep_their_odd_characters():
    assert normalise("S3://bucket/a%20b#c?d/") == "s3://bucket/a%20b#c?d"
    assert normalise("s3://bucket/") == "s3://bucket"


@pytest.mark.parametrize("text", ["https://example.org/a.jpg", "gs://bucket/a", "s3://", "", "a\0b", "file://host/a"])
def test_other_addresses_are_refused(text):
    with pytest.raises(UsageError):
        normalise(text)


def test_prefixes_match_whole_components():
    assert [under(key, "/a/b") for key in ("/a/b", "/a/b/c", "/a/bc", "/a")] == [True, True, False, False]
    assert under("/a", "/")


def test_roots_move_reading_and_keep_the_old_spelling():
    roots = parse_roots(["/old=/new/", "/old/deep=s3://bucket/x", "/year=2024=/y"])
    assert roots == parse_roots(roots) == parse_roots(dict(roots))
    keys = ["/old/a", "/older/a", "/old/deep/a", "/year=2024"]
    places = ["/new/a", "/older/a", "s3://bucket/x/a", "/y"]
    assert [locate(key, roots) for key in keys] == places
    assert [normalise(text, roots) for text in keys + places] == keys + keys
    assert locate("/a/b", parse_roots("/=/host")) == "/host/a/b"
    assert locate("/host/a", parse_roots("/host=/")) == "/a"


def test_a_root_may_move_a_folder_into_itself():
    roots = parse_roots("/data=/data/moved")
    assert normalise("/data/moved/a", roots) == normalise("/data/a", roots) == "/data/a"


@pytest.mark.parametrize("given", ["/old", "=/new", "/old=", ["/a=/b", "/a=/c"]])
def test_a_bad_root_is_refused(given):
    with pytest.raises(UsageError, match="`root`"):
        parse_roots(given)
