"""One attempt to make a version agree with its sources: survey, compare, trace, settle, write and conclude.

Each step is a task for each section. This file passes on their parcels, and adds up their counts.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np

from regionmatch.index.images import decoder_versions
from regionmatch.index.store import PREFILTER_REVISION, FailureEntry, Manifest, ShardEntry, Snapshot
from regionmatch.jobs.core import Job, Shelf
from regionmatch.jobs.indexing.catalogue import TableReport, UserTable
from regionmatch.jobs.indexing.comparing import Compared, compare, recheck
from regionmatch.jobs.indexing.crew import Crew
from regionmatch.jobs.indexing.hashing import hash_all
from regionmatch.jobs.indexing.inputs import Inputs, read_inputs
from regionmatch.jobs.indexing.plan import check_removals, sources_to_record
from regionmatch.jobs.indexing.rechecking import add_notes
from regionmatch.jobs.indexing.reuse import Donors, find_donors
from regionmatch.jobs.indexing.revalidating import Revalidation
from regionmatch.jobs.indexing.sections import Section
from regionmatch.jobs.indexing.settling import (
    Concluded,
    Concluding,
    Settled,
    Settling,
    Terms,
    conclude,
    count_attributes,
    count_stored,
    settle,
)
from regionmatch.jobs.indexing.survey import Survey, sources_left_behind, take_survey
from regionmatch.jobs.indexing.tally import Tally, add_up
from regionmatch.jobs.indexing.tracing import Traced, trace
from regionmatch.jobs.indexing.uploads import still_uploaded
from regionmatch.jobs.indexing.writing import (
    Sizes,
    Written,
    copy_stale,
    prepare_encoders,
    require_sources,
    warm_up,
    write_images,
)

Plans = dict[Section, Compared]


def _within(section: Section, failures: list[FailureEntry]) -> list[FailureEntry]:
    """Those of some sorted failures that lie in a section."""
    low, high = (bisect_left(failures, key, key=lambda it: it.key) for key in (section.low, section.high))
    return failures[low:high]


def _total(counts: Sequence[Counter[str]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for some in counts:
        total.update(some)
    return total


def _rechecked(crew: Crew, plans: Plans, images: int) -> Plans:
    doubted = {section: it for section, it in plans.items() if it.doubts}
    hashed = hash_all(crew, [batch for it in doubted.values() for batch in it.doubts])
    results = crew.map(recheck, [(section, it, hashed[section.number]) for section, it in doubted.items()])
    if crew.job.run.begun and (notes := [notes for _, notes in results if notes]):
        crew.map(partial(add_notes, crew.job.store, 3 * images), [notes])
    return plans | {section: compared for section, (compared, _) in zip(doubted, results, strict=True)}


def _guard(crew: Crew, plans: Plans, lost: Counter[str], most: float) -> None:
    """A source holds at least the images that it owns, so only a large loss needs all of them counted."""
    owned = _total([it.owned for it in plans.values()])
    if most < 1 and any(count > most * owned[source] for source, count in lost.items()):
        check_removals(lost, _total(crew.map(count_stored, list(plans))), most)


def _conclude(
    crew: Crew,
    terms: Terms,
    plans: Plans,
    settled: dict[Section, Settled],
    failures: list[FailureEntry],
    written: Written,
) -> list[Concluded]:
    tasks, failed, unwritten = [], {failure.key for failure in failures}, sorted(written.failures)
    for section in plans:
        own, outlook = _within(section, failures), settled[section].outlook if section in settled else None
        heirless = {key for key, heir in section.heirs.items() if heir in failed}
        if outlook or own:
            tasks.append(Concluding(section, outlook, own, {it.key for it in _within(section, unwritten)}, heirless))
    return crew.map(partial(conclude, terms), tasks)


def _applied(base: Manifest, removed: np.ndarray, shards: list[ShardEntry], news: int) -> Manifest:
    """Add new shards to the base, and remove some rows."""
    draft = base.without(removed)
    prefilter = None  # One of another revision is dropped here, so that publishing builds it again.
    if base.prefilter and base.prefilter.revision == PREFILTER_REVISION:
        prefilter = replace(base.prefilter, added=base.prefilter.added + news)
    return replace(draft, shards=draft.shards + shards, prefilter=prefilter)


@dataclass
class Update:
    """Makes a draft from a base version, again after each lost race. With `dry_run` the draft is the base.

    `tally` and `table_report` describe the last attempt. `encoded` and `refused`, the files that could not be decoded,
    cover all attempts.
    """

    job: Job
    locations: Sequence[str]
    exclude: Sequence[str]
    max_removed: float
    retry_failed: bool
    dry_run: bool
    table: UserTable | None = None
    tally: Tally = field(init=False)
    table_report: TableReport | None = None
    encoded: int = 0
    refused: list[FailureEntry] = field(default_factory=list)
    revalidation: Revalidation = field(default_factory=Revalidation)

    def draft(self, base: Manifest) -> Manifest:
        job, snapshot, crew = self.job, Snapshot(self.job.store, base), Crew(self.job, base.images, self.dry_run)
        if self.dry_run:
            job.cluster.checks.clear()  # The store need not exist yet.
        elif not base.shards and not snapshot.profile.given:  # A first run is sure to encode.
            warm_up(job, snapshot.profile, 2)
        survey = take_survey(crew, snapshot, self.locations, self.exclude, self.table.file.size if self.table else 0)
        sources, worth_a_version = sources_to_record(survey.listings, survey.sources)
        inputs = read_inputs(crew, snapshot, survey, self.table)
        self.table_report = inputs.report
        if snapshot.profile.given and not base.version:
            base = replace(base, profile=inputs.profile.record())
            snapshot = Snapshot(job.store, base)
        donors, stored = cache(partial(find_donors, crew, snapshot)), Shelf.of(job.store, base)
        plans = self._compare(crew, survey, donors)
        plans = _rechecked(crew, plans, base.images)

        traced: dict[int, list[Traced]] = {}
        givers = stored.only([])
        if any(it.writes for it in plans.values()):
            if not self.dry_run:
                prepare_encoders(job, snapshot.profile, sum(it.work for it in plans.values()))
            if (givers := donors().shelf).shards:
                traced.update(trace(crew, stored, donors(), plans))
        sizes = Sizes.of(snapshot.profile)
        terms = Terms(job.roots, inputs.schema, givers.firsts, sizes, self.dry_run)
        settled = self._settle(crew, terms, stored, plans, traced, inputs)
        _guard(crew, plans, _total([it.lost for it in settled.values()]), self.max_removed)
        del inputs

        written = write_images(crew, snapshot.profile, sizes, givers, [it.orders for it in settled.values()])
        news = still_uploaded(job, written.failures + [one for it in settled.values() for one in it.failures])
        self.encoded += written.encoded
        self.refused += [failure for failure in news if failure.decoders]
        failures = sorted({it.key: it for it in [one for it in plans.values() for one in it.failures] + news}.values())
        concluded = _conclude(crew, terms, plans, settled, failures, written)
        self.tally = add_up(
            [it.head for it in survey.listings],
            [it.share for it in concluded],
            _total([it.sizes for it in plans.values()]),
            sum(it.listed for it in plans.values()),
            sum(it.moved for it in settled.values()),
        )
        if self.dry_run:
            return base

        shards = written.shards + copy_stale(crew, sizes, stored, [batch for it in concluded for batch in it.copies])
        counts, revectored = self.tally.counts, sum(it.revectored for it in settled.values())
        removed = np.concatenate([np.arange(0), *(it.removed for it in concluded)])
        draft = _applied(base, removed, shards, max(0, counts.added + counts.changed - counts.moved) + revectored)
        draft = replace(draft, failures=failures)
        if survey.moves:
            sources |= sources_left_behind(Snapshot(job.store, draft), base.sources, survey.moves)
            worth_a_version |= sources.keys() != base.sources.keys()
        return replace(draft, sources=sources) if worth_a_version or draft != base else base

    def _compare(self, crew: Crew, survey: Survey, donors: Callable[[], Donors]) -> Plans:
        sections, refused = survey.sections, sorted(self.refused)
        answers = self.revalidation.answers(crew, sections, donors)
        tasks = [(it, answers(it), _within(it, refused) + self._settled(it.failures)) for it in sections]
        plans = dict(zip(sections, crew.map(compare, tasks), strict=True))
        if not self.dry_run:
            self.job.write()
            if any(it.writes or it.doubts for it in plans.values()):
                require_sources(self.job, survey.listings)
        return plans

    def _settled(self, failures: list[FailureEntry]) -> list[FailureEntry]:
        """The failures that another try would only repeat."""
        if self.retry_failed or not failures:
            return []
        decoders = decoder_versions()
        return [failure for failure in failures if failure.decoders == decoders]

    def _settle(
        self, crew: Crew, terms: Terms, stored: Shelf, plans: Plans, traced: dict[int, list[Traced]], inputs: Inputs
    ) -> dict[Section, Settled]:
        tasks = []
        for section, compared in plans.items():
            given = inputs.given(section)
            if compared.writes or compared.leaves or given.uploaded.keys or terms.schema.concerns_all:
                own = traced.get(section.number, [])
                shelf = stored.holding([*section.shelf.firsts, *(first for it in own for first in it.shards)])
                tasks.append(Settling(section, compared.changes, own, shelf, given))
        if inputs.need_blending:
            blend = inputs.blend(crew.map(partial(count_attributes, terms.schema), tasks))
            terms = terms._replace(schema=terms.schema._replace(blend=blend))
            tasks = [task._replace(given=inputs.given(task.section)) for task in tasks]
        settled = crew.map(partial(settle, terms), tasks)
        inputs.account(crew, [it.account for it in settled if it.account], self.max_removed)
        return {task.section: it for task, it in zip(tasks, settled, strict=True)}
