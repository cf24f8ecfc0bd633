"""What a run is given beside its images: a table, its users' vectors, and the attributes of its uploads.

The sections say which images they have, one task deals the tables' rows out to them, and each makes its own sheet.
"""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from regionmatch.index.errors import Keyword, SourceError
from regionmatch.index.io import kind_of
from regionmatch.index.profiles import Profile
from regionmatch.index.sources import Parcel, own_home
from regionmatch.index.store import Snapshot, attribute_dtypes, check_names, respelt
from regionmatch.jobs.indexing.agreeing import EXAMPLES, Sheet, TableRows, agree
from regionmatch.jobs.indexing.batches import Desk
from regionmatch.jobs.indexing.blending import Blend, Census, blend, spelt_like
from regionmatch.jobs.indexing.catalogue import TableReport, UserTable
from regionmatch.jobs.indexing.crew import Crew
from regionmatch.jobs.indexing.dealing import Dealing, Dealt, Hand, Listed, deal
from regionmatch.jobs.indexing.plan import places_among
from regionmatch.jobs.indexing.repeats import shared_text
from regionmatch.jobs.indexing.sections import Section
from regionmatch.jobs.indexing.supplying import Account, Given, Schema, Uploaded, column_of
from regionmatch.jobs.indexing.survey import Survey
from regionmatch.jobs.indexing.vectors import accepted, in_uploads, lengths_of, settled_by


def _listed(desk: Desk, section: Section) -> Listed:
    ids: dict[str, str] = {}
    for listing in (it for it in section.distinct if it.kind != "uploads"):
        ids |= {key: name for key, name in zip(*listing.entries[:2], strict=True) if name or key not in ids}
    stored, given = section.stored.images, section.scope.given
    for key, name, source in zip(stored.entries.keys, stored.entries.ids, stored.sources, strict=True):
        if name and source not in given and ids.get(key) == "":  # A list that this run was not given named it.
            ids[key] = name
    keys = sorted(ids)
    rows = np.append(stored.rows, -1)[places_among(keys, stored.entries.keys)]
    earlier = column_of(section.shelf.open(), "table_ids", section.shelf.local(rows)).tolist()
    return Listed(len(keys), desk.keep(keys), desk.keep([ids[key] for key in keys]), desk.keep(earlier))


class _Agreed(NamedTuple):
    """A section's sheet and the names of its attributes; how many of its rows disagree, and the first of those."""

    sheet: Parcel[Sheet]
    names: list[str]
    ambiguous: int
    examples: list[dict[str, Any]]


def _agreed(desk: Desk, task: tuple[Listed, Hand]) -> _Agreed:
    sheet, *rest = agree(TableRows.join([rows() for rows in task[1].rows]), task[0].images)
    return _Agreed(desk.keep(sheet), list(sheet.attributes), *rest)  # type: ignore[arg-type]


@dataclass
class Inputs:
    """What the job knows of the inputs.

    profile:  the store's, with the length of its users' vectors.
    records:  the attributes of each upload. `uploaded` has the uploads in the order of their keys.
    sections: what each section is given, by its number.
    report:   the table's, which `account` completes.
    """

    profile: Profile
    schema: Schema
    records: Mapping[str, Mapping[str, Any]]
    uploaded: Uploaded
    sections: dict[int, Given] = field(default_factory=dict)
    report: TableReport | None = None

    @property
    def need_blending(self) -> bool:
        return bool(self.report or self.records)

    def given(self, section: Section) -> Given:
        start, stop = (bisect_left(self.uploaded.keys, key) for key in (section.low, section.high))
        return self.sections.get(section.number, Given())._replace(uploaded=self.uploaded.between(start, stop))

    def blend(self, censuses: Sequence[Census]) -> Blend:
        """Decide each attribute's type, and so the uploads' values."""
        stored = spelt_like(self.schema.stored, self.schema.table)
        blended, columns = blend(censuses, stored, self.schema.table, self.records)
        order = places_among(self.uploaded.keys, list(self.records))
        self.uploaded = self.uploaded._replace(attributes={name: it.take(order) for name, it in columns.items()})
        if self.report:
            check_names(blended.all)
            self.report.columns = {
                name: kind_of(blended.all[name]) for name in self.schema.table if name in blended.all
            }
            self.report.dropped = [name for name in self.schema.stored if name not in blended.all]
        return blended

    def account(self, crew: Crew, accounts: Sequence[Account], max_removed: float) -> None:
        """Complete the report. Refuse a table that lacks the rows of too many images, as a cut-off export does."""
        if not self.report:
            return
        if (lost := sum(it.lost for it in accounts)) > max_removed * (had := sum(it.had for it in accounts)):
            raise SourceError(
                f"{lost:,} of the {had:,} images that have attributes have no row in {self.report.table}, "
                "so nothing was changed; if that is right, run again with ",
                Keyword("max_removed", 1),
            )
        self.report.updated = sum(it.updated for it in accounts)
        name, count = shared_text(crew, [it.ids for it in accounts])
        if count > 1:
            self.report.notes.append(f"{count:,} images have the id {name!r}, so only their keys tell them apart")


def _dealt(crew: Crew, task: Dealing) -> Dealt:
    [dealt] = crew.map(deal, [task])
    if dealt is None:
        table, lists = task.table and task.table.loaded(), [it.loaded() for it in task.lists]
        return _dealt(crew, task._replace(table=table, lists=lists))
    return dealt


def _agree(crew: Crew, inputs: Inputs, listed: list[Listed], dealt: Dealt, renames: bool) -> list[Parcel[Sheet]]:
    """Make the sheets, and note in the inputs what they show. A header `renames` nothing: programs read it by name."""
    agreed, report = crew.map(_agreed, list(zip(listed, dealt.hands, strict=True))), dealt.report
    assert report
    report.ambiguous += sum(it.ambiguous for it in agreed)
    examples = [*report.ambiguous_rows, *(row for it in agreed for row in it.examples)]
    report.ambiguous_rows = sorted(examples, key=lambda row: row["line"])[:EXAMPLES]

    headers = [name for name in dealt.dtypes if any(name in it.names for it in agreed)]
    names = dict(zip(headers, headers if renames else respelt(headers, inputs.schema.stored), strict=True))
    if pairs := [f"{header!r} as {name!r}" for header, name in names.items() if header != name]:
        report.notes.append(f"columns are stored under the names that the store has: {', '.join(pairs)}")
    table = {name: dealt.dtypes[header] for header, name in names.items()}
    inputs.report, inputs.schema = report, inputs.schema._replace(table=table, names=names)
    return [it.sheet for it in agreed]


def read_inputs(crew: Crew, snapshot: Snapshot, survey: Survey, table: UserTable | None) -> Inputs:
    uploads = [it for it in survey.listings if it.head.kind == "uploads"]
    records = {key: record for it in uploads for key, record in it.head.attributes.items()}
    profile, keys, roots = snapshot.profile, sorted(records), crew.job.roots
    vectors = in_uploads(keys, {key: vector for it in uploads for key, vector in it.head.vectors.items()})
    lengths = (
        dict.fromkeys(profile.given, lengths_of(vectors)) if profile.given and not snapshot.manifest.version else None
    )
    lists = [
        UserTable.at(it.head.location, roots)
        for it in survey.listings
        if profile.given and it.head.kind == "list" and it.blocks
    ]
    inputs = Inputs(profile, Schema(attribute_dtypes(snapshot.manifest.shards)), records, Uploaded(keys))

    if table or lists:
        listed = crew.map(_listed, survey.sections)
        ids = {name for it in uploads for name in it.between().entries.ids}
        dealt = _dealt(crew, Dealing(table, lists, listed, ids, profile, lengths, roots, own_home()))
        sheets = _agree(crew, inputs, listed, dealt, table.columns is not None) if table else [None] * len(listed)
        for section, own, sheet, hand in zip(survey.sections, listed, sheets, dealt.hands, strict=True):
            inputs.sections[section.number] = Given(own.keys, sheet, hand.offers)
        inputs.profile = dealt.profile
    elif lengths:
        inputs.profile = settled_by(profile, lengths)
    offers = [offer for extra in profile.given for offer in accepted(inputs.profile, extra, vectors)]
    inputs.uploaded = inputs.uploaded._replace(offers=offers)
    any_given = bool(table or uploads) or any(it.offers for it in inputs.sections.values())
    inputs.schema = inputs.schema._replace(concerns_all=survey.everywhere and any_given)
    return inputs
