"""Writers checked against a dictionary: by random sequences of operations, and by `kill -9`."""

import itertools
import json
import os
import random
import signal
import sys
import tempfile
import threading
import time
import traceback
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import regionmatch as rm
from regionmatch.index.store.attributes import attributes_of
from regionmatch.index.store.backends.choice import open_files
from regionmatch.index.store.originals import original_of
from regionmatch.index.store.store import Store
from regionmatch.jobs.live import tidying
from tests.support.steps import once, stepping
from tests.support.world import album, in_this_thread, picture


def uploads_of(store, collection=None):
    """Each upload's id, with the bytes of its file and its own attributes."""
    held = (collection or rm.open(store)).snapshot
    rows = [row for row in held.rows.tolist() if "/regionmatch-uploads/" in held.key(row)]
    own, found = attributes_of(held).own, {}
    for row in rows:
        attributes = {name: value for name, value in attributes_of(held).of(row).items() if name in own}
        assert held.id(row) not in found
        found[held.id(row)] = original_of(held, row).read(), attributes
    return found


def saved_images(uploads):
    return [file.name for file in open_files(f"{uploads}/regionmatch-uploads").walk("images") if file.size]


def tidy_now(store):
    with mock.patch.object(tidying, "is_due", side_effect=lambda _: threading.current_thread().name == "MainThread"):
        tidying.tidy(Store(store), (), sweeps=True)


_IDS = st.sampled_from(["a", "007", "../b c/é"])
_ATTRIBUTES = st.fixed_dictionaries({}, optional={"year": st.integers(1999, 2001), "kind": st.sampled_from("xy")})
_CHANGE = st.tuples(st.integers(0, 1), _IDS, st.none() | st.tuples(st.integers(10, 13), _ATTRIBUTES))
_CHANGES = st.lists(_CHANGE, min_size=1, max_size=3)
_JOBS = st.sampled_from(["index", "compact", "tidy"])


class Uploading(RuleBasedStateMachine):
    """Two writers, and jobs that they overtake. `place` gives a new location for the store and the uploads."""

    place = staticmethod(str)

    @initialize(inside=st.booleans())
    def begin(self, inside):
        self.stack = ExitStack()
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        self.stack.enter_context(in_this_thread())
        self.top, self.model, self.seeds = self.place(folder), {}, itertools.count(100)
        self.photos, self.store = album(folder / "photos", [0]), f"{self.top}/store"
        self.uploads = self.photos / "new" if inside else f"{self.top}/new"
        rm.build(self.photos, self.store)
        self.writers = [self.stack.enter_context(rm.writer(self.store, uploads=self.uploads)) for _ in range(2)]
        self.follower = rm.open(self.store, refresh=0)

    @rule(changes=_CHANGES)
    def write(self, changes):
        for writer, id, content in changes:
            if content:
                written = self.writers[writer].add(picture(content[0]), id, attributes=content[1])
                assert written.existed == (id in self.model)
                self.model[id] = picture(content[0]), content[1]
            elif self.model.pop(id, None):
                self.writers[writer].remove(id)
            else:
                with pytest.raises(rm.UnknownKeyError):
                    self.writers[writer].remove(id)

    @rule(job=_JOBS, step=st.integers(1, 12) | st.just("publish"), changes=_CHANGES, tidies=st.booleans())
    def overtake(self, job, step, changes, tidies):
        def meanwhile():
            self.write(changes)
            if tidies:
                tidy_now(self.store)

        with stepping(once(step, meanwhile)):
            self.run(job)

    @rule(job=_JOBS)
    def run(self, job):
        if job == "index":
            assert rm.build([album(self.photos, [next(self.seeds)]), self.uploads], self.store).failed == []
        elif job == "compact":
            rm.compact(self.store, grace_days=0)
        else:
            tidy_now(self.store)

    @invariant()
    def agrees(self):
        assert uploads_of(self.store) == uploads_of(self.store, self.follower) == self.model
        assert len(self.follower) == len(self.model) + len(list(self.photos.glob("*.png")))
        assert len(saved_images(self.uploads)) == len(self.model)

    def teardown(self):
        if hasattr(self, "stack"):
            with self.stack:
                assert rm.verify(self.store).damaged == []
                rm.build(self.uploads, f"{self.top}/rebuilt")
                assert uploads_of(f"{self.top}/rebuilt") == self.model


_THREADS, _IDS_EACH = 3, 2


def _write_until_killed(store, uploads, model, seed, pipe):
    """Each thread says what it is about to do to one of its own ids, does it, and says so."""
    writer = rm.writer(store, uploads=uploads)

    def work(thread):
        chance = random.Random(seed * _THREADS + thread)
        while True:
            id = f"{thread}-{chance.randrange(_IDS_EACH)}"
            value = None if model.get(id) and chance.random() < 0.4 else chance.randrange(10, 10_000)
            os.write(pipe, json.dumps([id, value, False]).encode() + b"\n")
            writer.remove(id) if value is None else writer.add(picture(value), id, attributes={"seed": value})
            os.write(pipe, json.dumps([id, value, True]).encode() + b"\n")
            model[id] = value

    threading.excepthook = lambda failure: (traceback.print_exception(failure.exc_value), os._exit(1))
    for thread in range(1, _THREADS):
        threading.Thread(target=work, args=[thread]).start()
    work(0)


def _in_child(work, *arguments):
    if not (child := os.fork()):
        try:
            work(*arguments)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    return child


def _check(store, uploads, allowed, rebuilt, pipe):
    def seeds(location):
        held = uploads_of(location)
        assert all(data == picture(attributes["seed"]) for data, attributes in held.values())
        found = {id: attributes["seed"] for id, (_, attributes) in held.items()}
        assert all(found.get(id) in allowed.get(id, [None]) for id in {*found, *allowed}), (found, allowed)
        return found

    with in_this_thread():
        seeds(store)
        assert rm.verify(store, progress=False).damaged == []
        for location in store, rebuilt:
            assert rm.build(uploads, location, progress=False).failed == []
        found = seeds(store)
        assert found == seeds(rebuilt)
    os.write(pipe, json.dumps(found).encode())


def kill_writers(place, rounds):
    """Kill busy writers, and check what they acknowledged. This process has no threads, so it can fork them."""
    import zarr  # noqa: F401 - so that no child has to

    from regionmatch.jobs.indexing.encoding import warm

    warm(rm.DefaultProfile())
    tidying.DUE_ROWS = 4
    store, uploads, model, chance = f"{place}/store", f"{place}/uploads", {}, random.Random(0)
    for number in range(rounds):
        ours, theirs = os.pipe()
        victim = _in_child(_write_until_killed, store, uploads, model, number, theirs)
        os.close(theirs)
        allowed, left = {id: [value] for id, value in model.items()}, chance.randrange(4, 30)
        with open(ours) as lines:
            for id, value, done in map(json.loads, lines):
                allowed[id] = [value] if done else [*allowed.get(id, [None]), value]
                if done and not (left := left - 1):
                    time.sleep(0.05 * chance.random())
                    os.kill(victim, signal.SIGKILL)
        assert os.waitpid(victim, 0)[1] == signal.SIGKILL
        ours, theirs = os.pipe()
        checker = _in_child(_check, store, uploads, allowed, f"{place}/rebuilt-{number}", theirs)
        os.close(theirs)
        with open(ours) as answer:
            assert os.waitpid(checker, 0)[1] == 0
            model = json.load(answer)


if __name__ == "__main__":
    kill_writers(sys.argv[1], int(sys.argv[2]))
