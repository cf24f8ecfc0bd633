"""A source that is listed by many tasks gives what one would."""

import os
import pickle

import numpy as np
import pytest

from regionmatch.index.sources import Held, list_source, list_sources
from tests.support.making import tar, write
from tests.support.world import in_sections

NAMES = [
    f"{folder}{number}.jpg" for folder in ("", "a/", "a/b/", "a.jpg/", "é/", ".hidden/") for number in range(9, 14)
]
FILES = dict.fromkeys([*NAMES, "a/note.txt", "raw/1.jpg"], b"x") | {"a/5.tar": tar(dict.fromkeys(NAMES, b"y"))}
FILES |= {f"m/{name}": b"x" for name in ("1.jpg", "2.jpg", "3.txt", "regionmatch.json", "x.jpg", "y.jpg", "z.jpg")}


def check(source, names):
    """List a source in tasks of so many names, compare that with one listing, and return its keys."""
    tasks = []

    def spread(function, errands):
        tasks.extend(errands)
        return [
            (it, pickle.loads(pickle.dumps(function(Held, pickle.loads(pickle.dumps(it)))))) for it in errands[::-1]
        ]

    whole = list_source(source, exclude=["raw"])
    with in_sections(names):
        [split] = list_sources([whole.location], exclude=["raw"], room=names // 2, spread=spread)
    assert len(tasks) > 3
    np.testing.assert_equal(split.between()[:6], whole[:6])
    low, high = whole.entries.keys[3], whole.entries.keys[-3]
    assert split.between(low, high).entries.keys == whole.entries.keys[3:-3]
    return [key.removeprefix(whole.location + "/") for key in whole.entries.keys]


SHOWN = [name for name in NAMES if ".hidden" not in name]
EXPECTED = sorted([*SHOWN, *(f"a/5.tar/{name}" for name in SHOWN)])


@pytest.mark.parametrize("names", [1, 3, 7])
def test_a_tree_with_links(tmp_path, names):
    top = write(tmp_path / "top", FILES)
    write(tmp_path, ["far/in/1.jpg", "far/2.jpg"])
    links = {"p": "../far/in", "q": "../far", "r": "a/b", "s.jpg": "a/9.jpg", "t.jpg": "m/1.jpg", "u.jpg": "m/1.jpg"}
    for name, target in links.items():
        os.symlink(target, top / name)
    assert check(top, names) == sorted([*EXPECTED, "p/1.jpg", "q/2.jpg", "t.jpg"])


def test_a_flat_folder_and_a_list_of_it(tmp_path):
    names = sorted(f"{number}.jpg" for number in range(30))
    write(tmp_path / "flat", names)
    assert check(tmp_path / "flat", 4) == names
    write(tmp_path, {"list.csv": "".join(["url,id\n", *(f"flat/{name},{name}\n" for name in names[::-1])]).encode()})
    assert check(tmp_path / "list.csv", 4) == [f"{tmp_path}/flat/{name}" for name in names]


def test_a_prefix_with_a_store_in_it(upload):
    url = upload({f"top/{name}": data for name, data in FILES.items()} | {"top0.jpg": b"x"})
    for names in 2, 5:
        assert check(f"{url}/top", names) == EXPECTED
