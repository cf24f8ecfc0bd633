import sys

import numpy as np
import pytest

from regionmatch.index.errors import ReadError, SourceError
from regionmatch.index.sources.listing import list_source
from regionmatch.index.sources.reading import read_many
from regionmatch.index.sources.tables import read_table
from tests.support.making import tar, write

FILES = ["photos/a,b.jpg", "photos/é.png"]


def listed(folder, text, **options):
    data = text.encode() if isinstance(text, str) else text
    entries = list_source(write(folder, {"list.csv": data}) / "list.csv", **options).entries
    return {key.removeprefix(f"{folder}/"): name for key, name in zip(entries.keys, entries.ids, strict=True)}


@pytest.mark.parametrize(
    "text",
    [
        'url,id\n"photos/a,b.jpg",007\nphotos/é.png,x\n',
        "\ufeffURL;ID\r\nphotos\\a,b.jpg;007\r\n;\r\n\r\n.\\photos\\é.png;x",
        "sep=;\nid;note;Image URL\n007;;photos/a,b.jpg\nx;more;photos/é.png\n",
        'My images\t\t\n\n\t" Id "\turl\n\t007\tphotos/a,b.jpg\n\tx \t photos/é.png\n',
        'Image,\nurl, id,,\r"photos/a,b.jpg", "007",,\rphotos/é.png, x\r',
        'url,id,note\n"photos/a,b.jpg",007,"two\nlines"\nurl,id,note\nphotos/é.png,x\nphotos//é.png,\n',
        '\ufeffurl,id\n"photos/a,b.jpg",007\n\ufeffurl,id\nphotos/é.png,x\n',
        'url,id,type,kind\n"photos/a,b.jpg",007,image,image\nphotos/é.png,x,image,image\n',
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, text):
    assert listed(write(tmp_path, FILES), text) == dict(zip(FILES, ["007", "x"], strict=True))


def test_one_column_needs_no_quotes(tmp_path):
    assert listed(tmp_path, "url\nphotos/a,b.jpg\nc;d.jpg\n") == {"c;d.jpg": "", "photos/a,b.jpg": ""}


@pytest.mark.parametrize(
    "text", ["url;;\r\na.jpg;;\r\n", ";url\n;a.jpg\n", "url;#\na.jpg;1\n", "file;name\na.jpg;Ann\n"]
)
def test_a_separator_is_never_taken_for_a_part_of_the_header(tmp_path, text):
    assert listed(tmp_path, text) == {"a.jpg": ""}


def test_neither_an_id_nor_a_quoted_first_line_keeps_a_secret(tmp_path):
    assert listed(tmp_path, "url,id\na.jpg,https://h/a?v=1&sig=x\n") == {"a.jpg": "https://h/a?v=1"}
    with pytest.raises(SourceError, match=r"it begins 's3://b/a\.jpg'"):
        listed(tmp_path, f"s3://key:{'x' * 80}@b/a.jpg\n")


def test_keys_are_spelled_as_the_folder_spells_them(tmp_path):
    write(tmp_path, {"photos/a.jpg": b"a", "photos/b.jpg": b"b", "photos/c.tar": tar({"c.jpg": b"c"})})
    (tmp_path / "link").symlink_to("photos")
    text = f"url\n../link/a.jpg\n{(tmp_path / 'photos/b.jpg').as_uri()}\n{tmp_path}/photos/c.tar/c.jpg\n"
    found = list_source(write(tmp_path, {"lists/a.csv": text.encode()}) / "lists/a.csv")
    assert found.kind == "list"
    np.testing.assert_equal(found.entries, list_source(tmp_path / "photos").entries)


def test_a_missing_file_is_listed_and_gives_a_read_error(tmp_path):
    write(tmp_path, {"a.dat": b"a", "list.csv": b"url\na.dat\ngone.jpg\n"})
    entries = list_source(tmp_path / "list.csv").entries
    assert entries.sizes.tolist() == [1, -1]
    assert [type(result) for result in read_many(entries)] == [bytes, ReadError]


def test_accents_match_whether_composed_or_apart(tmp_path):
    write(tmp_path, ["e\u0301.jpg", "\xe0.jpg"])
    assert list(listed(tmp_path, "url\n\xe9.jpg\na\u0300.jpg\n")) == ["e\u0301.jpg", "\xe0.jpg"]


def test_bytes_that_are_not_utf8_name_a_file_or_else_the_cause(tmp_path):
    write(tmp_path, {"a\udce9.jpg": b"a", "bé.jpg": b"b", "list.csv": "url\naé.jpg\nbé.jpg\n".encode("cp1252")})
    found, missing = read_many(list_source(tmp_path / "list.csv").entries)
    assert found == b"a"
    assert "save that as CSV UTF-8" in str(missing)


def test_exclude_applies_to_a_lists_rows(tmp_path):
    assert list(listed(tmp_path, "url\nraw/a.jpg\nb.jpg\n", exclude=["/raw"])) == ["b.jpg"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("a.jpg\nb.jpg\n", "needs a header with a column url"),
        ("url,URL\na,b\n", "two columns"),
        ("url,id\na.jpg,1\n\na.jpg,2\n", "line 4: a.jpg has two ids"),
        ("url,id\na.jpg,1\nb.jpg,1\n", "line 3: the id '1' is also"),
        ("url,id\n,1\n", "line 2: the row has no url"),
        ("url,id\na,b.jpg,1\n", "line 2: more cells"),
        ('url,id\n"a.jpg,1\nb.jpg,2\n', "line 2: .*quotation marks"),
        ("url\nftp://example.org/a.jpg\n", "line 2: cannot read ftp"),
        ("url\nC:\\photos\\a.jpg\n", "Windows drive"),
        (b"\x1f\x8b\x08\0\0\0\0\0", "save it as CSV UTF-8"),
        ("url,id\na.jpg,é\n".encode("cp1252"), "line 2: the text is not UTF-8"),
        ("url;id\na.jpg;4,00638E+12\n", "line 2: a spreadsheet has put 4,00638E.12 in place"),
        ("url,id\na.jpg,1\nb.jpg,#N/A\n", "line 3: a spreadsheet has put #N/A in place"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_a_bad_list_is_refused_with_its_cause(tmp_path, text, message):
    with pytest.raises(SourceError, match=message):
        listed(tmp_path, text)


def test_rows_carry_their_line_numbers(tmp_path):
    write(tmp_path, {"a.csv": b'Title\n\nFile name;Class;note\na\\b;x\\y;"1\n2"\n\nc\n'})
    rows = read_table(tmp_path / "a.csv", {"image": ["filename"], "label": ["label", "class"]}, paths=["image"])
    assert list(rows) == [(4, {"image": "a/b", "label": "x\\y"}), (7, {"image": "c", "label": ""})]


def test_parquet_is_read_with_the_extra_and_names_it_without(tmp_path, monkeypatch):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    path = tmp_path / "list.parquet"
    parquet.write_table(pyarrow.table({"ID": [7.0, None], "other": [1, 2], "URL": FILES}), path)
    entries = list_source(path).entries
    assert (entries.keys, entries.ids) == ([str(tmp_path / name) for name in FILES], ["7", ""])
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(SourceError, match="cut off"):
        list_source(path)
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(SourceError, match="pip install pyarrow"):
        list_source(path)
