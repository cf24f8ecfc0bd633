"""Planning, with no disk."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, strategies as st

from regionmatch.index.errors import SourceError
from regionmatch.index.sources.blocks import SplitListing
from regionmatch.index.sources.entries import Entries, Listing
from regionmatch.index.store.manifest import FailureEntry, ShardEntry, SourceEntry
from regionmatch.jobs.core.publishing import to_merge
from regionmatch.jobs.indexing.batches import Limits, batches
from regionmatch.jobs.indexing.pairing import moves
from regionmatch.jobs.indexing.plan import Inventory, by_source, check_removals, make_plan, sources_to_record
from regionmatch.jobs.indexing.scope import Scope


def entries(keys):
    """Keys written as `key`, `key@stamp` or `key=id`."""
    named = [text.partition("=") for text in keys]
    stamped = [text.partition("@") for text, _, _ in named]
    return Entries.of((key, 1, int(stamp or 0), -1) for key, _, stamp in stamped)._replace(ids=[n[2] for n in named])


def kind(source):
    return "list" if source.endswith(".csv") else "folder"


def listings(found, **more):
    return [
        Listing(at, kind(at), entries(keys.split()), Counter(), [], [])._replace(**more) for at, keys in found.items()
    ]


def held(stored):
    pairs = [(key, source) for source, keys in stored.items() for key in keys.split()]
    images = Inventory(entries([key for key, _ in pairs]), [source for _, source in pairs], np.arange(len(pairs)))
    return images, {source: SourceEntry(kind(source), []) for source in stored}


def plan(stored, found, failures=(), settled=(), **more):
    return make_plan(listings(found, **more), *held(stored), failures, settled)


def described(images):
    return list(zip(images.entries.keys, images.entries.ids, images.sources, strict=True))


files = st.dictionaries(st.sampled_from([f"/p/{n}" for n in range(8)]), st.integers(0, 2))


@given(files, files)
def test_new_and_changed_images_are_pending_and_unlisted_ones_gone(before, now):
    made = plan(*({"/p": " ".join(f"{key}@{stamp}" for key, stamp in it.items())} for it in (before, now)))
    assert made.pending.entries.keys == [key for key in now if before.get(key) != now[key]]
    assert made.pending.rows.tolist() == [[*before].index(k) if k in before else -1 for k in made.pending.entries.keys]
    assert made.gone.entries.keys == [key for key in before if key not in now]


def test_other_sources_keep_their_images_even_with_a_name_that_begins_alike():
    assert plan({"/p": "/p/a /p/b", "/p2": "/p2/a", "/l.csv": "/p/c"}, {"/p": "/p/a"}).gone.entries.keys == ["/p/b"]


@pytest.mark.parametrize("source", ["/p", "/p/in"])
@pytest.mark.parametrize("owner", ["/p", "/p/in"])
def test_nested_sources_each_answer_for_what_lies_in_them(source, owner):
    made = plan({"/p": "", "/p/in": ""} | {owner: "/p/in/a /p/in/b"}, {source: "/p/in/a"})
    assert (made.pending.number, made.gone.entries.keys) == (0, ["/p/in/b"])


@pytest.mark.parametrize("unseen", [{"passed": ["/p/in", "/p/x"]}, {"excludes": lambda key: True}])
def test_what_a_folder_leaves_out_goes_unless_it_is_a_source_of_its_own(unseen):
    assert plan({"/p": "/p/x/a", "/p/in": "/p/in/a"}, {"/p": ""}, **unseen).gone.entries.keys == ["/p/x/a"]


def test_overlapping_sources_give_each_image_once_with_its_id():
    made = plan({}, {"/p/in": "/p/in/a /p/in/b", "/p": "/p/in/a /p/in/b", "/z.csv": "/p/in/b=1"})
    assert described(made.pending) == [("/p/in/b", "1", "/z.csv"), ("/p/in/a", "", "/p")]
    assert made.listed == 2


def test_a_folder_that_finds_a_listed_image_changed_keeps_its_id():
    assert described(plan({"/l.csv": "/p/a=1"}, {"/p": "/p/a@5"}).pending) == [("/p/a", "1", "/l.csv")]


def test_a_list_takes_over_from_a_folder_and_two_lists_do_not_take_turns():
    assert described(plan({"/p": "/p/a"}, {"/l.csv": "/p/a"}).pending) == [("/p/a", "", "/l.csv")]
    assert plan({"/l.csv": "/p/a=1"}, {"/m.csv": "/p/a=1"}).pending.number == 0


def test_what_a_list_lets_go_passes_to_a_folder_that_holds_it():
    stored = {"/l.csv": "/p/a=1 /p/.hidden/b=2 /q/c=3", "/p": ""}
    made = plan(stored, {"/l.csv": ""})
    assert (described(made.handed), made.gone.entries.keys) == ([("/p/a", "", "/p")], ["/p/.hidden/b", "/q/c"])
    assert plan(stored, {"/l.csv": "", "/p": ""}).gone.number == 3


def test_a_settled_failure_stands_until_its_file_changes_or_goes():
    keys = "/p/same", "/p/changed", "/p/gone", "/q/elsewhere", "/p/unread"
    failures = [FailureEntry(key, "", key[:2], 1, 0, "") for key in keys]
    made = plan({"/p": "", "/q": ""}, {"/p": "/p/changed@1 /p/same /p/unread"}, failures, failures[:4])
    assert made.pending.entries.keys == ["/p/changed", "/p/unread"]
    assert [failure.key for failure in made.failures] == ["/p/same", "/q/elsewhere"]


def test_each_given_source_may_lose_half_of_all_that_lies_in_it():
    stored, known = held({"/p": "/p/a /p/in/b", "/p/in": "/p/in/c /p/in/d", "/q": "/q/a /q/b /q/c /q/d"})

    def check(rows, *sources):
        scope = Scope(listings(dict.fromkeys(sources, "")), known)
        check_removals(by_source(stored.take(np.array(rows)), scope), by_source(stored, scope), 0.5)

    check([1, 2], "/p", "/q")
    with pytest.raises(SourceError, match=r"3 of the 4 images of /p .* `max_removed=1`"):
        check([0, 1, 2], "/p", "/q")
    with pytest.raises(SourceError, match="2 of the 3 images of /p/in "):
        check([1, 2], "/p", "/p/in")


def test_an_arrival_accounts_for_one_gone_image():
    assert moves(np.array([b"a", b"a", b"b"]), np.array([b"a", b"c"])).tolist() == [True, False, False]


@pytest.mark.parametrize(("mounts", "news"), [([], False), (["/p", "/p/old"], False), (["/p/new"], True)])
def test_only_a_new_mount_inside_a_source_is_worth_a_version(mounts, news):
    [head] = listings({"/p": ""}, mounts=mounts)
    assert sources_to_record([SplitListing(head, [])], {"/p": SourceEntry("folder", ["/p/old"])})[1] == news


@given(st.lists(st.integers(-1, 3000), max_size=300), st.integers(1, 8))
def test_batches_hold_each_file_once_and_about_keep_their_limits(sizes, threads):
    sizes = np.array(sizes, np.int64)
    made = batches(sizes, threads, Limits(20, 1000, 4))
    assert [at for batch in made for at in batch] == list(range(len(sizes)))
    assert all(0 < len(batch) <= 21 and sizes[batch[1:]].clip(0, 1000).sum() <= 1000 for batch in made)


def test_a_run_merges_only_when_it_pays():
    def shards(count, rows, removed=0):
        made = [ShardEntry(f"{rows}-{n}", rows, "", [], {}) for n in range(count)]
        return [shard.without(np.arange(removed)) for shard in made] if removed else made

    assert to_merge(shards(32, 10) + shards(40, 8192, 100), eager=False) == []
    assert to_merge(shards(33, 10) + shards(2, 8192), eager=False) == shards(33, 10)
    assert to_merge(shards(1, 8192, 5000), eager=False) == shards(1, 8192, 5000)
    assert to_merge(shards(1, 10) + shards(2, 20000), eager=True) == []
