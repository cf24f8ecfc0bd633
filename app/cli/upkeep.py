"""The commands that look after a store."""

from typing import Annotated, Unpack

from typer import Argument, Option

import regionmatch as rm
from regionmatch.cli.options import Json, Root, Store, flags
from regionmatch.cli.output import counted, print_json, say
from regionmatch.jobs.core import JobOptions


def status(store: Store, root: Root = None, json: Json = False) -> None:
    """Describe the store and its last run."""
    state = rm.status(store, root=root)
    if json:
        return print_json(state.json())
    say(f"version {state.version}: {counted(state.images, 'image')}, {state.bytes / 1e6:,.1f} MB")
    say(f"profile: {state.profile} " + " ".join(f"{name}={value}" for name, value in state.parameters.items()))
    say("attributes: " + ", ".join(f"{name} ({kind})" for name, kind in state.attributes.items()))
    for source in state.sources:
        say(f"source: {source}")
    for failure in state.failed:
        say(f"failed: {failure['key']}: {failure['reason']}")
    if run := state.last_run:
        say(
            f"last run: {run['state']}, started {run['started']} on {run['host']}"
            + (f": {run['error']}" if run["error"] else "")
        )


@flags(JobOptions)
def verify(
    store: Store,
    repair: Annotated[
        bool, Option("--repair", help="Drop damaged shards, so that `index` encodes them again.")
    ] = False,
    json: Json = False,
    **options: Unpack[JobOptions],
) -> None:
    """Check every checksum, and name what is damaged."""
    report = rm.verify(store, repair=repair, **options)
    if json:
        print_json(report.json())
    else:
        for fault in report.damaged:
            say(f"damaged: {fault['file']} {fault['reason']}")
        for key in report.dropped:
            say(f"dropped: {key}")
        if report.repaired and report.went_back_to is not None:
            state = f"as version {report.went_back_to} was" if report.went_back_to else "empty"
            say(f"version {report.version}: repaired, {state}; run `regionmatch index` on each source to restore it")
        elif report.repaired:
            dropped = counted(len(report.dropped) + report.unnamed, "image")
            say(f"version {report.version}: repaired, {dropped} dropped; run `regionmatch index` to restore them")
        elif report.ok:
            say(f"version {report.version}: {counted(report.files, 'file')}, all sound")
        if report.lost_attributes:
            say("attributes were lost too; give `index` its table again with --attributes")
    if error := report.error():
        raise error


@flags(JobOptions)
def compact(
    store: Store,
    grace_days: Annotated[float, Option(metavar="DAYS", help="How long a replaced version's files stay.")] = 7,
    json: Json = False,
    **options: Unpack[JobOptions],
) -> None:
    """Merge small shards, and delete files that nothing needs."""
    report = rm.compact(store, grace_days=grace_days, **options)
    if json:
        return print_json(report.json())
    deleted = f"{counted(report.deleted_files, 'file')} deleted ({report.deleted_bytes / 1e6:,.1f} MB)"
    say(f"version {report.version}: {counted(report.shards, 'shard')} from {report.shards_before:,}, {deleted}")


@flags(JobOptions)
def forget(
    source: Annotated[str, Argument(help="A source, as `status` lists it.")],
    store: Store,
    json: Json = False,
    **options: Unpack[JobOptions],
) -> None:
    """Remove a source and its images from the store."""
    report = rm.forget(source, store, **options)
    if json:
        return print_json(report.json())
    kept = f", {report.kept:,} kept because they lie in another source" if report.kept else ""
    say(f"version {report.version}: {counted(report.images, 'image')} ({report.removed:,} removed{kept})")


@flags(JobOptions)
def relocate(
    old: Annotated[str, Argument(help="Where the images were.")],
    new: Annotated[str, Argument(help="Where they are now.")],
    store: Store,
    json: Json = False,
    **options: Unpack[JobOptions],
) -> None:
    """Record that a source has moved. No image is read."""
    report = rm.relocate(old, new, store, **options)
    if json:
        return print_json(report.json())
    say(f"version {report.version}: {counted(report.images, 'image')} ({report.moved:,} moved)")
