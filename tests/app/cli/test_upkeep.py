"""What the commands that change a store print, and their exit statuses."""

import json
import shutil

import pytest

import regionmatch as rm
from regionmatch.cli import run
from tests.support.world import put, tree

pytestmark = pytest.mark.usefixtures("inline")


@pytest.fixture
def command(store, capsys, monkeypatch):
    """Gives the exit status, and the lines of standard output and of standard error."""
    monkeypatch.setenv("REGIONMATCH_STORE", str(store))

    def call(*arguments):
        status = run(list(map(str, arguments)))
        out, errors = (text.splitlines() for text in capsys.readouterr())
        return status, out, [line for line in errors if " of " not in line or line.startswith("regionmatch")]

    return call


def test_each_command_prints_only_its_json(command, photos, tmp_path):
    def answer(*arguments):
        status, [line], errors = command(*arguments, "--json")
        assert (status, errors) == (0, [])
        return json.loads(line).items()

    failed = [{"key": f"{photos}/bad.jpg", "reason": "the file is empty"}]
    counts = {"version": 1, "images": 4, "added": 4, "changed": 0, "removed": 0, "unchanged": 0, "encoded": 4}
    assert (counts | {"failed": failed}).items() <= answer("index", put(photos, {"bad.jpg": b""}))
    again = dict(answer("index", photos, "--dry-run"))
    assert (again["unchanged"], again["failed"], again["seconds"] > 0) == (4, failed, True)
    state = dict(answer("status"))
    assert (state["images"], state["profile"], state["last_run"]["state"]) == (4, "default", "done")
    assert state["bytes"] == sum(
        len(data) for name, data in tree(tmp_path / "store/shards").items() if "fini" not in name
    )
    assert {"ok": True, "damaged": []}.items() <= answer("verify")
    assert {"version": 2, "shards": 1}.items() <= answer("compact")
    assert {"version": 3, "moved": 4}.items() <= answer("relocate", photos, photos.rename(tmp_path / "new"))
    assert {"version": 4, "images": 0, "removed": 4}.items() <= answer("forget", tmp_path / "new")


def test_unreadable_images_are_listed_on_every_run_and_fail_it_only_if_a_source_has_no_other(command, photos, tmp_path):
    put(photos, {"bad\n.jpg": b""})
    for _ in range(2):
        status, out, _ = command("index", photos)
        assert (status, out[0]) == (0, f"failed: {photos}/bad\\x0a.jpg: the file is empty")
    status, [line], [error] = command("index", put(tmp_path / "bad", {"a.jpg": b""}), "--json")
    assert (status, len(json.loads(line)["failed"]), "no image of" in error) == (1, 1, True)


def test_verify_fails_on_damage_and_a_repair_lists_the_keys(command, photos, store):
    command("index", photos)
    (path := next(store.glob("shards/*/hashes/c.0.0"))).unlink()
    status, out, [error] = command("verify")
    assert (status, out, "--repair" in error) == (1, [f"damaged: {path.relative_to(store)} is missing"], True)
    status, out, _ = command("verify", "--repair")
    assert (status, out[1:5]) == (0, [f"dropped: {photos}/{n}.png" for n in range(4)])
    assert command("verify")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        *(
            (job, 1, "there is no store")
            for job in ("status", "verify --repair", "compact", "forget a", "relocate a b")
        ),
        ("query photos/0.png", 1, "there is no store"),
        ("index empty", 1, "there are no images in"),
        ("index photos empty", 1, "there are no images in"),
        ("index notes/a.txt", 1, "there are no images in"),
        ("index nowhere", 1, "does not exist"),
        *((f"{job} --store notes", 1, "something other than a store") for job in ("index photos", "verify", "compact")),
        ("index photos --store photos", 1, "something other than a store"),
        ("index photos --store notes/a.txt", 1, "is a file"),
        ("index photos --store notes/a.txt/store", 1, "Not a directory"),
        ("index photos --max-removed 50", 2, "from 0 to 1"),
        ("index photos --max-removed half", 2, "--max-removed"),
        ("index photos --profile best", 2, "choose from"),
        ("index photos --set colour", 2, "NAME=VALUE"),
        ("index photos --root here", 2, "OLD=NEW"),
        ("index", 2, "SOURCE"),
        ("compact --grace-days nan", 2, "from 0 up"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_at_most_a_record(
    command, photos, tmp_path, monkeypatch, arguments, status, words
):
    monkeypatch.chdir(put(tmp_path, {"notes/a.txt": b"mine"}))
    (tmp_path / "empty").mkdir()
    before = sorted(tmp_path.rglob("*"))
    given, out, [line] = command(*arguments.split())
    assert (given, out, words in line) == (status, [], True), line
    if words in ("there are no images in", "does not exist"):  # A run that cannot list its source is recorded.
        assert (rm.status("store").last_run["state"], rm.status("store").version) == ("failed", 0)
        shutil.rmtree("store")
    assert sorted(tmp_path.rglob("*")) == before
