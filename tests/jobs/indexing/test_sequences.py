"""Any sequence of changes, runs and interruptions ends as a fresh build would."""

import shutil
import tempfile
from pathlib import Path

from hypothesis import settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

import regionmatch as rm
from tests.support.steps import die_at
from tests.support.world import age, album, contents, names, put

NAMES = st.sampled_from([f"{folder}{name}.png" for folder in ("", "sub/", "sub/\udce9/") for name in "abc"])
SEEDS = st.integers(0, 11)  # So few that images are often copies, or come back.


class Nights(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.top = Path(tempfile.mkdtemp()).resolve()
        self.photos, self.store = self.top / "photos", self.top / "store"
        album(self.photos / "sub", [100])

    def _pick(self, number):
        paths = sorted(self.photos.rglob("[abc].png"))
        return paths[number % len(paths)] if paths else put(self.photos, {"a.png": 0}) / "a.png"

    def _index(self, source=""):
        return rm.build(self.photos / source, self.store, max_removed=1)

    @initialize(files=st.dictionaries(NAMES, SEEDS, min_size=3))
    def begin(self, files):
        put(self.photos, files)
        self._index()

    @rule(files=st.dictionaries(NAMES, SEEDS, min_size=1))
    def add_or_change(self, files):
        put(self.photos, files)

    @rule(number=SEEDS)
    def touch(self, number):
        put(self.photos, {self._pick(number): self._pick(number).read_bytes()})

    @rule(number=SEEDS, name=NAMES)
    def move(self, number, name):
        (self.photos / name).parent.mkdir(parents=True, exist_ok=True)
        self._pick(number).replace(self.photos / name)

    @rule(number=SEEDS)
    def delete(self, number):
        self._pick(number).unlink()

    @rule(number=SEEDS)
    def add_rubbish(self, number):
        put(self.photos, {f"rubbish{number % 2}.jpg": b"x" * number})

    @rule()
    def index(self):
        report = self._index()
        images = sorted(str(path.relative_to(self.photos)) for path in self.photos.rglob("*.png"))
        assert names(self.store, self.photos) == images
        assert report.images == report.added + report.changed + report.unchanged == len(images)
        assert [key for key, _ in report.failed] == sorted(map(str, self.photos.glob("*.jpg")))

    @rule()
    def index_the_inner_folder(self):
        self._index("sub")

    @rule(grace=st.sampled_from([0, 7]), later=st.sampled_from([0, 1, 8]))
    def compact(self, grace, later):
        before = contents(self.store)
        age(self.store, later)
        rm.compact(self.store, grace_days=grace)
        assert contents(self.store) == before

    @rule(compacting=st.booleans(), step=st.integers(2, 14))
    def interrupt(self, compacting, step):
        die_at(step, (lambda: rm.compact(self.store, grace_days=0)) if compacting else self._index)
        assert rm.verify(self.store).damaged == []

    def teardown(self):
        try:
            version = self._index().version
            assert self._index().version == version
            rm.build(self.photos, self.top / "fresh")
            assert contents(self.store) == contents(self.top / "fresh")
            assert rm.verify(self.store).damaged == []
        finally:
            shutil.rmtree(self.top)


def test_any_sequence_ends_as_a_fresh_build(inline):
    run_state_machine_as_test(Nights, settings=settings(max_examples=20, stateful_step_count=25))
