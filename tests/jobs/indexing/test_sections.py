"""However a run is cut into sections and tasks, it does what one section would."""

import os
import pickle
import random
import shutil
import zlib
from pathlib import Path
from unittest import mock

import pytest
import xxhash

import regionmatch as rm
from regionmatch.cluster import Cluster
from regionmatch.index.sources.blocks import Extent
from regionmatch.index.store import attributes_of
from regionmatch.jobs.core.scratch import Scratch
from regionmatch.jobs.indexing import crew, revalidating, update
from regionmatch.jobs.indexing.sections import cuts_of
from tests.support.making import tar
from tests.support.web import site
from tests.support.world import album, counts, in_sections, picture, put, snapshot, tree

pytestmark = pytest.mark.usefixtures("inline")

FOLDERS = "a", "a/in", "a/in/\udce9", "a/z", "a/.hidden", "b", "b/in"


def held(store):
    """All that a store says, apart from which shards its rows are in."""
    if not (store / "manifests").exists():
        return None
    found, rows = snapshot(store), {}
    for row in found.rows.tolist():
        shard, place = found.locate(row)
        columns = {name: str(shard.array(name)[place]) for name in ("ids", "sources", "files", "identities", "hashes")}
        assert found.key(row) not in rows
        rows[found.key(row)] = columns, attributes_of(found).of(row), found.regions(row).tobytes()
    return rows, found.manifest.version, found.manifest.sources, found.manifest.failures


def outcome(sources, store, **options):
    try:
        report = rm.build(sources, store, **options).json() | {"seconds": 0}
    except (rm.SourceError, rm.UsageError) as error:
        report = str(error)
    return report, held(store)


class World:
    """Two folders, a list and a table that change at random. There are so few pictures that many are copies."""

    def __init__(self, top, seed):
        self.top, self.chance = top, random.Random(seed)
        for _ in range(24):
            self.add()
        put(top, {"a/keep.png": 100, "b/keep.png": 101, "list.csv": b"url\na/keep.png\n"})

    def place(self, ending="png"):
        path = self.top / self.chance.choice(FOLDERS) / f"{self.chance.choice('cdefgh')}.{ending}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        return path

    def files(self):
        return sorted(path for path in self.top.rglob("?.*") if not path.is_symlink())

    def add(self):
        put(self.top, {self.place(): self.chance.randrange(16)})

    def spoil(self):
        put(self.top, {self.place(self.chance.choice(["png", "txt", "zip"])): b"rubbish"})

    def pack(self):
        members = {f"{name}.png": picture(self.chance.randrange(16)) for name in self.chance.sample("pqrst", 3)}
        put(self.top, {self.place("tar"): tar(members)})

    def remove(self):
        for path in self.chance.sample(self.files(), min(len(self.files()) // 2, self.chance.choice([1, 2, 9]))):
            path.unlink()

    def move(self):
        new = self.place()
        self.chance.choice([path for path in self.files() if path.suffix == ".png"]).rename(new)

    def move_folder(self):
        old, new = (self.top / name for name in self.chance.sample(["a/in", "a/z", "b/in"], 2))
        if old.exists():
            shutil.rmtree(new, ignore_errors=True)
            old.rename(new)

    def touch(self):
        path = self.chance.choice(self.files())
        put(self.top, {path: path.read_bytes()}) if self.chance.random() < 0.5 else path.chmod(0o640)

    def link(self):
        new = self.place()
        self.chance.choice([new.symlink_to, new.hardlink_to])(self.chance.choice(self.files()))

    def link_folder(self):
        if not (new := self.top / self.chance.choice(["a/to", "b/to"])).is_symlink():
            new.symlink_to(self.top / self.chance.choice(["a/.hidden", "a/in", "b/in"]))

    def rename(self):
        paths = [str(path.relative_to(self.top)) for path in sorted(self.top.rglob("*.png"))]
        rows = [path for path in paths if path.isascii() and self.chance.random() < 0.4]
        self.chance.shuffle(rows)
        put(
            self.top,
            {"list.csv": "".join(["url,id\na/keep.png,\n", *map("{1},{0}\n".format, range(99), rows)]).encode()},
        )

    def change(self):
        kinds = self.add, self.spoil, self.pack, self.remove, self.move, self.move, self.move_folder, self.touch
        self.chance.choice([*kinds, self.link, self.link_folder, self.rename])()

    def command(self):
        sources = self.chance.choice(
            [["a", "b"], ["a", "b"], ["a"], ["b", "a/in"], ["list.csv"], ["b", "list.csv", "a"]]
        )
        options = {"max_removed": self.chance.choice([0.2, 1, 1]), "dry_run": self.chance.random() < 0.15}
        return [self.top / source for source in sources], options | {"exclude": self.chance.choice([(), (), "z/"])}


@pytest.mark.parametrize("seed", range(4))
def test_any_cut_gives_the_reports_and_the_store_of_one_section(tmp_path, seed):
    world, stores = World(tmp_path / "world", seed), [tmp_path / "whole", tmp_path / "cut"]
    rows = [f"{path},{number}\n" for number, path in enumerate(world.files()) if str(path).isascii()]
    table = put(tmp_path, {"table.csv": "".join(["path,rank\n", *rows]).encode()}) / "table.csv"
    rm.build([world.top / "a", world.top / "b"], stores[0], attributes=table)  # So that a move has something to carry.
    shutil.copytree(*stores)
    for _ in range(7):
        for _ in range(4):
            world.change()
        sources, options = world.command()
        expected = outcome(sources, stores[0], **options)
        with in_sections(world.chance.choice([2, 7, 20]), world.chance.choice([0, 0, 9, 999])):
            assert outcome(sources, stores[1], **options) == expected

    with in_sections(5):
        for path in world.top.glob("?/to"):
            path.unlink()
        for path in world.top.rglob("*.zip"):
            path.unlink()
        rm.build([world.top / "a", world.top / "b"], stores[1], max_removed=1)
    found = snapshot(stores[1])
    hashes = dict(zip(map(found.key, found.rows), map(bytes, found.column("hashes", found.rows)), strict=True))
    for path in (it for it in world.files() if ".hidden" not in it.parts and it.read_bytes().startswith(b"\x89PNG")):
        names = [key for key in hashes if Path(key).resolve() == path] if path.suffix == ".png" else None
        assert names is None or {hashes[key] for key in names} == {xxhash.xxh3_128_digest(path.read_bytes())}


def test_a_move_between_sections_is_not_decoded_and_a_loss_is_judged_by_the_whole_source(tmp_path, store):
    top = tmp_path / "top"
    for number, name in enumerate("abc"):
        album(top / name, range(4 * number, 4 * number + 4))
    with in_sections(3), mock.patch.object(update, "compare", wraps=update.compare) as compare:
        with mock.patch.object(crew, "guarded", lambda job, work, *_: list(work(0, 1))):
            rm.build(top, store)
        assert compare.call_count == 4
    with in_sections(3):
        (top / "a").rename(top / "z")
        assert counts(rm.build(top, store, max_removed=0)) == {"added": 4, "removed": 4, "moved": 4, "unchanged": 8}
        shutil.rmtree(top / "b")
        with pytest.raises(rm.SourceError, match="4 of the 12 images"):
            rm.build(top, store, max_removed=0.3)
        assert counts(rm.build(top, store, max_removed=0.34)) == {"removed": 4, "unchanged": 8}


def test_a_worker_that_sees_a_bare_mount_point_removes_nothing(photos, store, tmp_path):
    def unmounted(job, work, *_):
        if not (tmp_path / "away").exists():
            photos.rename(tmp_path / "away")
            photos.mkdir()
        return list(work(0, 1))

    rm.build(photos, store)
    with in_sections(2), mock.patch.object(crew, "guarded", unmounted), pytest.raises(rm.SourceError, match="mounted"):
        rm.build(photos, store, max_removed=1)
    assert rm.status(store).images == 4


@pytest.mark.parametrize("linked", [True, False])
def test_a_worker_that_lacks_a_disk_in_the_source_removes_nothing(photos, store, tmp_path, linked):
    def without_the_disk(job, work, *_):
        disk.rename(tmp_path / "away")
        if not linked:
            disk.mkdir()  # A bare mount point.
        try:
            return list(work(0, 1))
        finally:
            (tmp_path / "away").rename(disk)

    disk = album((tmp_path if linked else photos) / "disk", [9])
    if linked:
        (photos / "link").symlink_to(disk)
    (photos / "empty").mkdir()
    with in_sections(2):
        assert counts(rm.build(photos, store)) == {"added": 5, "encoded": 5}
    with (
        in_sections(2),
        mock.patch.object(crew, "guarded", without_the_disk),
        pytest.raises(rm.SourceError, match=r"cannot list the folder .*/disk:" if linked else "/disk .* mounted"),
    ):
        rm.build(photos, store)
    assert rm.status(store).images == 5


def test_a_local_cluster_that_is_started_for_listing_has_its_dashboard(photos, store, monkeypatch):
    wanted, run = [], Cluster.map
    monkeypatch.setattr(Cluster, "map", lambda self, *tasks: wanted.append(self.want_dashboard) or run(self, *tasks))
    with in_sections(2):
        rm.build(photos, store)
    assert wanted[0]


def test_uploads_are_planned_in_sections_and_keep_their_attributes(photos, store, tmp_path):
    rm.build(photos, store)
    with rm.writer(store, uploads=photos) as writer:
        for seed in range(10, 15):
            writer.add(picture(seed), str(seed), attributes={"day": "2024-01-01" if seed > 10 else "never"})
    with in_sections(2):
        assert counts(rm.build(photos, store)) == {"unchanged": 9}
        rm.build(photos, tmp_path / "again")
    assert held(tmp_path / "again")[0].keys() == held(store)[0].keys()
    assert {key: it[1].get("day") for key, it in held(tmp_path / "again")[0].items()} == {
        key: it[1].get("day") for key, it in held(store)[0].items()
    }


def test_urls_are_asked_about_once_and_no_signature_is_written_to_a_temporary_file(tmp_path, store, monkeypatch):
    monkeypatch.setattr(revalidating, "guarded", lambda job, work, count, seconds: list(work(0, count)))
    written, put_part = [], Scratch.put
    monkeypatch.setattr(Scratch, "put", lambda self, data: written.append(data) or put_part(self, data))
    with site({f"/{n}.png": picture(n) for n in range(6)}) as web, in_sections(2):
        monkeypatch.setattr(crew, "_SMALL_BYTES", 0)
        rows = "".join(f"{web.url}/{n}.png?Expires=1&Signature=hidden\n" for n in range(6))
        source = put(tmp_path, {"list.csv": f"url\n{rows}".encode()}) / "list.csv"
        assert counts(rm.build(source, store)) == {"added": 6, "encoded": 6}
        web.forget()
        assert (counts(rm.build(source, store)), len(web.asked), len(web.bodies)) == ({"unchanged": 6}, 6, 0)
    assert written
    assert not any(b"hidden" in data for data in [*map(zlib.decompress, written), *tree(store).values()])


def test_a_temporary_file_that_someone_has_replaced_is_never_unpickled(tmp_path):
    parcel = crew.pack(Scratch(tmp_path, "run"), data := random.Random(0).randbytes(50_000))
    assert parcel() == data
    [file] = tmp_path.iterdir()
    file.write_bytes(zlib.compress(pickle.dumps("another")))
    with pytest.raises(rm.ClusterError, match="gone, changed"):
        parcel()


def test_sections_are_even_however_the_shards_overlap():
    keys = [f"{number:06d}" for number in range(400_000)]
    for runs in [keys[start::40] for start in range(40)], [keys[:390_000], keys[390_000:]]:
        edges = [0, *map(int, cuts_of(list(map(Extent.of, runs)), 100_000)), len(keys)]
        assert len(edges) == 5
        assert max(map(int.__sub__, edges[1:], edges)) < 125_000


def test_a_tilde_in_a_list_is_the_home_of_the_job_and_not_of_the_worker(photos, store, tmp_path, monkeypatch):
    def as_another_user(job, work, *_):
        with mock.patch.dict(os.environ, HOME=str(tmp_path / "worker")):
            return list(work(0, 1))

    monkeypatch.setenv("HOME", str(tmp_path))
    source = put(tmp_path, {"lists/list.csv": b"url,n\n~/photos/0.png,5\n~/photos/1.png,6\n"}) / "lists/list.csv"
    with in_sections(1), mock.patch.object(crew, "guarded", as_another_user):
        assert rm.build(source, store).failed == []
        assert rm.build(source, store, attributes=source).attributes.matched == 2
    assert sorted(held(store)[0]) == [f"{photos}/0.png", f"{photos}/1.png"]
