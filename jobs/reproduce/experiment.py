"""What both reproductions share: running `index` and `evaluate` on temporary stores."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from regionmatch.index.render import write_page
from regionmatch.jobs.core import JobOptions
from regionmatch.jobs.evaluate import Evaluation, evaluate
from regionmatch.jobs.indexing import UnreadableSourceError, build


@dataclass
class Experiment:
    """Where a reproduction runs.

    out:     the report's folder.
    scratch: a folder for stores, which the workers can see.
    options: the keywords that every job takes.
    failed:  why each unreadable image was left out, by key.
    """

    out: Path
    scratch: Path
    options: JobOptions
    failed: dict[str, str] = field(default_factory=dict)

    def index(self, keys: Iterable[str], profile: str) -> Path:
        """A new store of those images under a profile's default parameters."""
        store = self.scratch / profile
        try:
            report = build(list(keys), store, profile=profile, **self.options)
        except UnreadableSourceError as error:  # Each image is a source of its own, and the rest were indexed.
            if not (error.report and error.report.images):
                raise
            report = error.report
        self.failed.update(report.failed)
        return store

    def readable(self, labels: dict[str, str]) -> dict[str, str]:
        return {key: label for key, label in labels.items() if key not in self.failed}

    def evaluate(self, store: Path, labels: dict[str, str], **protocol: Any) -> Evaluation:
        return evaluate(store, labels=self.readable(labels), **protocol, **self.options)

    def write(self, template: str, title: str, **context: Any) -> None:
        path = self.out / "report.html"
        write_page(path, template, package=__package__, title=title, failed=self.failed, **context)
