"""One attempt to make a version agree with its sources: survey, plan, find donors, write."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from regionmatch.index.images import decoder_versions
from regionmatch.index.store import PREFILTER_REVISION, FailureEntry, Manifest, Snapshot
from regionmatch.jobs.core import Job, copy_rows
from regionmatch.jobs.indexing.catalogue import TableReport, UserTable
from regionmatch.jobs.indexing.plan import Inventory, Plan, check_removals, make_plan, sources_to_record
from regionmatch.jobs.indexing.rechecking import replaced_files
from regionmatch.jobs.indexing.reuse import Donors, as_digests, find_donors
from regionmatch.jobs.indexing.revalidating import Revalidation, outdated_receipts
from regionmatch.jobs.indexing.scope import Scope
from regionmatch.jobs.indexing.supplying import Decision, decide, origins, read_inputs
from regionmatch.jobs.indexing.survey import listed_ids, sources_left_behind, take_survey
from regionmatch.jobs.indexing.tally import Tally, count, moves
from regionmatch.jobs.indexing.uploads import still_uploaded, withdrawn
from regionmatch.jobs.indexing.vectors import settled_by
from regionmatch.jobs.indexing.writing import Written, prepare_encoders, require_sources, warm_up, write_images


def _same_bytes(snapshot: Snapshot, plan: Plan, donors: Donors) -> tuple[np.ndarray, np.ndarray]:
    """Which gone images have only moved, and which pending ones still have the bytes and the id of their row."""
    pending = plan.pending
    found, hashes = donors.rows[: pending.number] >= 0, donors.hashes[: pending.number]
    touched = found & (pending.rows >= 0)
    if touched.any():
        rows = pending.rows[touched]
        ids = np.array(listed_ids(snapshot, rows, snapshot.column("ids", rows).tolist()), object)
        same_id = ids == np.array(pending.entries.ids, object)[touched]
        touched[touched] = same_id & (as_digests(snapshot.column("hashes", rows)) == hashes[touched])
    if not plan.gone.number:
        return np.zeros(0, bool), touched
    return moves(as_digests(snapshot.column("hashes", plan.gone.rows)), hashes[found & ~touched]), touched


def _superseded(doubles: Inventory, heirs: Mapping[str, str], failures: list[FailureEntry]) -> Inventory:
    """The doubles to remove. One stays while the key that is to replace it fails, since it is the file's only row."""
    failed = {failure.key for failure in failures}
    return doubles.take(np.array([heirs.get(key) not in failed for key in doubles.entries.keys], bool))


def _write(job: Job, snapshot: Snapshot, donors: Donors, decision: Decision) -> tuple[Written, np.ndarray]:
    """Write the images that the donors are for, and copy the other stale rows. Also return the rows that are replaced.

    An image that fails keeps its old row, though with the attributes that it now has.
    """
    images, pending = decision.images, np.arange(len(donors.rows))
    ready = pending[~decision.lacking[pending]]
    written = write_images(job, snapshot.profile, images.take(ready), donors.take(ready))
    failed, done = {failure.key for failure in written.failures}, np.zeros(images.number, bool)
    done[ready] = [images.entries.keys[at] not in failed for at in ready.tolist()]
    stale = images.take(decision.stale & ~done & (images.rows >= 0))
    copies, _ = copy_rows(job, snapshot.manifest, stale.rows, supplied=stale.supplied)
    replaced = np.concatenate([images.rows[done & (images.rows >= 0)], stale.rows])
    return written._replace(shards=written.shards + copies), replaced


def _applied(base: Manifest, removed: np.ndarray, written: Written, news: int) -> Manifest:
    """Add the new shards to the base, and remove some rows."""
    draft = base.without(removed)
    prefilter = None  # One of another revision is dropped here, so that publishing builds it again.
    if base.prefilter and base.prefilter.revision == PREFILTER_REVISION:
        prefilter = replace(base.prefilter, added=base.prefilter.added + news)
    return replace(draft, shards=draft.shards + written.shards, prefilter=prefilter)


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
        job, snapshot = self.job, Snapshot(self.job.store, base)
        if not base.shards and not self.dry_run and not snapshot.profile.given:  # A first run is sure to encode.
            warm_up(job, snapshot.profile, 2)
        survey = take_survey(job, snapshot, self.locations, self.exclude)
        sources, worth_a_version = sources_to_record(survey.listings, survey.sources)
        if self.dry_run:
            job.cluster.checks.clear()  # The store need not exist yet.
        listings, unreached = self.revalidation.checked(job, snapshot, survey.distinct, survey.stored)
        inputs = read_inputs(self.table, snapshot, listings, survey.stored, job.roots)
        self.table_report = inputs.catalogue.report if inputs.catalogue else None
        if snapshot.profile.given and not base.version:
            base = replace(base, profile=settled_by(snapshot.profile, inputs.offers).record())
            snapshot = Snapshot(job.store, base)
        rewrite = survey.rewrite | outdated_receipts(listings, survey.stored)
        settled = self._settled(survey.failures)
        plan = make_plan(listings, survey.stored, survey.sources, survey.failures, settled, rewrite)

        if not self.dry_run:
            job.write()
            if plan.pending.number or plan.handed.number or plan.doubted.number:
                require_sources(job, listings)
        plan = plan._replace(pending=Inventory.join([plan.pending, replaced_files(job, snapshot, plan.doubted)]))
        images = Inventory.join([plan.pending, plan.handed])
        if images.number and not self.dry_run:
            prepare_encoders(job, snapshot.profile, images)
        donors = find_donors(job, snapshot, images.entries)
        moved, touched = _same_bytes(snapshot, plan, donors)
        lost = plan.gone.take(~moved & ~withdrawn(job, plan.gone))
        check_removals(lost, survey.stored, Scope(listings, survey.sources), self.max_removed)
        doubles, heirs, relocations = survey.doubles, survey.heirs, survey.moves
        rows = origins(snapshot, images, donors.hashes, Inventory.join([plan.gone, doubles]))
        if inputs.concern_all:
            others = survey.stored.take(~np.isin(survey.stored.rows, np.concatenate([images.rows, plan.gone.rows])))
            images, rows = Inventory.join([images, others]), np.concatenate([rows, others.rows])
        decision = decide(inputs, snapshot, images, rows, self.max_removed)
        del survey, inputs

        written, replaced = (Written([], 0, []), rows[:0]) if self.dry_run else _write(job, snapshot, donors, decision)
        written = written._replace(failures=still_uploaded(job, written.failures + decision.failures()))
        self.encoded += written.encoded
        self.refused += [failure for failure in written.failures if failure.decoders]
        failures = sorted({it.key: it for it in plan.failures + unreached + written.failures}.values())
        plan = plan._replace(gone=Inventory.join([plan.gone, _superseded(doubles, heirs, failures)]))
        self.tally = count(listings, plan, failures, touched, int(moved.sum()))
        if self.dry_run:
            return base
        counts = self.tally.counts
        news = max(0, counts.added + counts.changed - counts.moved) + int(decision.revectored.sum())
        draft = _applied(base, np.concatenate([plan.gone.rows, replaced]), written, news)
        draft = replace(draft, failures=failures)
        if relocations:
            sources |= sources_left_behind(Snapshot(job.store, draft), base.sources, relocations)
            worth_a_version |= sources.keys() != base.sources.keys()
        return replace(draft, sources=sources) if worth_a_version or draft != base else base

    def _settled(self, failures: list[FailureEntry]) -> list[FailureEntry]:
        """The failures that another try would only repeat."""
        if self.retry_failed or not failures:
            return self.refused
        decoders = decoder_versions()
        return self.refused + [failure for failure in failures if failure.decoders == decoders]
