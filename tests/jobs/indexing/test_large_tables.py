"""A table is read by one task and dealt out to the sections, and that changes nothing."""

import shutil
import zlib
from contextlib import suppress
from unittest import mock

import pytest

import regionmatch as rm
from regionmatch.index.sources import tables
from regionmatch.jobs.core.scratch import Scratch
from regionmatch.jobs.indexing import catalogue, crew, sections, update
from tests.support.catalogues import Shop, outcome
from tests.support.world import in_sections, put

pytestmark = pytest.mark.usefixtures("inline")


@pytest.mark.parametrize(("seed", "vectors"), [(0, False), (1, False), (3, True)])
def test_any_cut_gives_the_reports_and_the_attributes_of_one_section(tmp_path, seed, vectors):
    shop, whole, cut = Shop(tmp_path / "shop", seed, vectors), tmp_path / "whole", tmp_path / "cut"
    for step in range(6):
        shop.change()
        if step in (2, 4):
            with suppress(rm.ConflictError, rm.UsageError), rm.writer(whole, uploads=shop.top / "a") as writer:
                writer.add(**shop.upload())
            shutil.rmtree(cut)
            shutil.copytree(whole, cut)
        sources, options = shop.command()
        expected = outcome(sources, whole, **options)
        with in_sections(shop.chance.choice([3, 8])):
            assert outcome(sources, cut, **options) == expected


def test_a_kind_is_decided_by_the_values_of_every_section(photos, store, tmp_path):
    other = put(tmp_path / "other", {f"{name}.png": seed for seed, name in enumerate("wxyz", 10)})
    put(tmp_path, {"old.csv": b"id,n,m\nw,1,1\nx,2,2\ny,3,3\nz,4.5,XL\n", "new.csv": b"id,n,m\n0,5,5\n1,6,6\n"})
    rm.build(other, store, attributes=tmp_path / "old.csv")
    with in_sections(2):
        report, _, _, rows = outcome(photos, store, attributes=tmp_path / "new.csv")
    assert report["attributes"]["columns"] == {"n": "number", "m": "text"}
    assert [repr((it[1].get("n"), it[1].get("m"))) for _, it in sorted(rows.items())][2:6] == [
        "(3.0, '3')",
        "(4.5, 'XL')",
        "(5.0, '5')",
        "(6.0, '6')",
    ]


@pytest.mark.parametrize("theirs", [None, b"id,n\n0,another\n"])
def test_a_worker_that_does_not_see_the_jobs_table_is_sent_it(photos, store, tmp_path, theirs):
    def elsewhere(job, work, *_):
        table.rename(tmp_path / "away")
        if theirs:
            table.write_bytes(theirs)
        try:
            return list(work(0, 1))
        finally:
            (tmp_path / "away").replace(table)

    table = put(tmp_path, {"table.csv": b"id,n\n0,mine\n"}) / "table.csv"
    with in_sections(2), mock.patch.object(crew, "guarded", elsewhere):
        assert outcome(photos, store, attributes=table)[3][f"{photos}/0.png"][1]["n"] == "mine"


@pytest.mark.parametrize("parquet", [False, True])
def test_a_table_on_s3_is_read_by_the_worker(photos, store, tmp_path, upload, monkeypatch, parquet):
    Shop(tmp_path / "shop", 0, parquet).write(tmp_path / "table", {"id": ["0", "2"], "kind": ["Hat", "Top"]})
    table = upload({"table": (tmp_path / "table").read_bytes()}) + "/table"
    monkeypatch.setattr(tables, "read_location", None)
    with in_sections(2):
        rows = outcome(photos, store, attributes=table)[3]
    assert [it[1].get("kind") for _, it in sorted(rows.items())] == ["Hat", None, "Top", None]


@pytest.mark.parametrize("on_s3", [False, True])
def test_a_parquet_table_that_is_written_again_while_it_is_read_is_read_again(
    photos, store, tmp_path, request, monkeypatch, on_s3
):
    shop, places = Shop(tmp_path / "shop", 0, True), catalogue._places

    def write(kinds):
        shop.write(path := tmp_path / "table", {"id": list(map(str, range(len(kinds)))), "kind": kinds})
        return request.getfixturevalue("upload")({"table": path.read_bytes()}) + "/table" if on_s3 else path

    def write_again(*arguments):
        monkeypatch.setattr(catalogue, "_places", places)
        write(["Top"])
        return places(*arguments)

    monkeypatch.setattr(catalogue, "_places", write_again)
    rows = outcome(photos, store, attributes=write(["Hat", "Cap", "Bag", "Tie"]))[3]
    assert [it[1].get("kind") for _, it in sorted(rows.items())] == ["Top", None, None, None]


def test_long_rows_make_sections_smaller(photos, store, tmp_path, monkeypatch):
    rows = "".join(f"{number},{'long' * 100}\n" for number in range(4))
    table = put(tmp_path, {"table.csv": f"id,text\n{rows}".encode()}) / "table.csv"
    monkeypatch.setattr(sections, "SECTION_BYTES", 900)
    with in_sections(4, own=99), mock.patch.object(update, "compare", wraps=update.compare) as compare:
        rm.build(photos, store, dry_run=True)
        assert compare.call_count == 1
        rm.build(photos, store, dry_run=True, attributes=table)
        assert compare.call_count == 1 + 2


def test_the_job_opens_no_parcel_nor_the_table_and_no_file_gets_what_is_not_stored(
    photos, store, tmp_path, monkeypatch
):
    def in_a_task(job, work, *_):
        with mock.patch.object(crew._Packed, "__call__", opener):
            return list(work(0, 1))

    rows = [f"https://me:hidden@shop.example/{n}?token=hidden,{n % 3},hidden\n" for n in range(5)]
    table = put(tmp_path, {"table.csv": "".join(["page,id,cost\n", *rows, "hidden,77,1\n"]).encode()}) / "table.csv"
    rm.build(photos, store)
    written, put_part, opener = [], Scratch.put, crew._Packed.__call__
    monkeypatch.setattr(Scratch, "put", lambda self, data: written.append(data) or put_part(self, data))
    monkeypatch.setattr(catalogue.UserTable, "loaded", None)
    monkeypatch.setattr(crew._Packed, "__call__", None)
    with in_sections(2), mock.patch.multiple(crew, guarded=in_a_task, _SMALL_BYTES=0):
        report = rm.build(photos, store, attributes=table, columns="page", dry_run=True).attributes
    assert (report.matched, report.ambiguous, report.updated) == (3, 2, 3)
    files = b"".join(map(zlib.decompress, written))
    assert b"https://shop.example/2" in files
    assert b"hidden" not in files
