"""`index` and `compact`, stopped or overtaken at each of their steps, with no grace period."""

import os
from functools import partial

import pytest

import regionmatch as rm
from regionmatch.index.store.store import Store
from regionmatch.jobs.indexing import writing
from tests.support.steps import Scene, die_at, no_grace, once, stepping, steps_of
from tests.support.world import contents, in_this_thread

pytestmark = pytest.mark.usefixtures("inline")
jobs = pytest.mark.parametrize("job", ["index", "compact"])


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    with in_this_thread():
        return Scene(tmp_path_factory.mktemp("scene"))


def each_step(scene, job, anywhere):
    """Each step's number, with a store in which the job has yet to run. On S3, by default, the last of each kind."""
    with no_grace():
        verbs = steps_of(scene.command(job, scene.copy_to(anywhere)))
        assert {"write", "publish", "replace", "delete"} <= set(verbs)
        few = anywhere.startswith("s3://") and not os.environ.get("REGIONMATCH_EVERY_STEP")
        for number in {verb: number for number, verb in enumerate(verbs)}.values() if few else range(len(verbs)):
            yield number, scene.copy_to(f"{anywhere}-{number}")


def kill_and_compact(scene, job, store, number, undone):
    die_at(number, scene.command(job, store))
    assert rm.verify(store).damaged == []
    undone.append(scene.undone(store))
    rm.compact(store, grace_days=0)


@jobs
def test_a_job_killed_at_any_step_beside_another_run_loses_nothing(scene, job, anywhere):
    undone = []
    for number, store in each_step(scene, job, anywhere):
        with stepping(once("publish", partial(kill_and_compact, scene, job, store, number, undone))):
            assert rm.build(scene.others, store).added == 1
        scene.check(store, undone[-1])
    assert job == "compact" or {0, 5} <= set(undone)


def index_and_compact(scene, store):
    rm.build(scene.others, store)
    rm.compact(store, grace_days=0)


@jobs
def test_a_job_overtaken_at_any_step_takes_effect_too(scene, job, anywhere):
    for number, store in each_step(scene, job, anywhere):
        with stepping(once(number, partial(index_and_compact, scene, store))):
            report = scene.command(job, store)()
        assert rm.verify(store).damaged == []
        if job == "index":
            assert report.encoded == 5
        else:
            assert len(Store(store).latest().shards) == 1
            rm.build(scene.photos, store)
        assert contents(store) == scene.fresh


def test_a_first_run_killed_at_any_step_is_finished_by_the_next(scene, tmp_path):
    for number in range(len(steps_of(scene.command("index", tmp_path / "whole")))):
        store = tmp_path / str(number)
        die_at(number, scene.command("index", store))
        Store(store).prepare()
        scene.check(store, scene.undone(store))


@jobs
def test_a_job_killed_as_it_writes_or_deletes_the_prefilter_loses_nothing(large, job, tmp_path):
    touched = []
    with no_grace():
        with stepping(lambda verb, name: touched.append((verb, name))):
            large.command(job, large.copy_to(tmp_path / "whole"))()
        [written] = (at for at, (verb, name) in enumerate(touched) if verb == "write" and name.startswith("prefilter"))
        for number in written, written + 1, len(touched) - 2:
            store = large.copy_to(tmp_path / str(number))
            die_at(number, large.command(job, store))
            large.check(store, large.undone(store))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    with in_this_thread(), pytest.MonkeyPatch.context() as patch:
        patch.setattr(writing, "SHARD_IMAGES", 512)
        patch.setattr(writing, "FEWEST_IMAGES", 512)
        return Scene(tmp_path_factory.mktemp("large"), held=510)
