"""How far a job is: a bar on a terminal, one changing line in a notebook, and a line now and then in a log."""

import os
import sys
import time
from contextlib import suppress
from datetime import timedelta
from typing import Any

_FIRST_LINE_SECONDS = 3.0
_LINE_SECONDS = 15.0
_NOTEBOOK_SECONDS = 0.5


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def _write(text: str) -> None:
    with suppress(OSError):  # A log that is full, or that nobody reads any more, is no reason to stop.
        print(text, end="", file=sys.stderr, flush=True)


class Progress:
    """One stage of a job, shown on standard error if `show` is true."""

    def __init__(self, stage: str, total: int, unit: str, show: bool) -> None:
        self.stage, self.total, self.unit, self.done = stage, total, unit, 0
        self._started = time.monotonic()
        self._notebook = type(sys.stderr).__module__.startswith("ipykernel")
        self._line_due, self._line = float("inf"), ""
        self._bar: Any = None
        if not (show and total):
            return
        if self._notebook:  # Rich would need ipywidgets there.
            self._line_due = self._started + _NOTEBOOK_SECONDS
        elif sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            from rich import console, progress, table

            text = progress.TextColumn("{task.fields[text]}", table_column=table.Column(no_wrap=True))
            self._bar = progress.Progress(
                "{task.description}",
                progress.BarColumn(),
                text,
                console=console.Console(stderr=True),
                refresh_per_second=4,
                transient=True,
                redirect_stdout=False,
            )
            self._task = self._bar.add_task(stage, total=total, text=self._text())
            self._bar.start()
        else:
            self._line_due = self._started + _FIRST_LINE_SECONDS

    @property
    def rate(self) -> float:
        return self.done / max(time.monotonic() - self._started, 1e-9)

    @property
    def seconds_left(self) -> float | None:
        return max(0, self.total - self.done) / self.rate if self.done else None

    def json(self) -> dict[str, Any]:
        names = ("stage", "unit", "done", "total", "rate", "seconds_left")
        return {name: getattr(self, name) for name in names}

    def _text(self) -> str:
        text = f"{self.done:,} of {self.total:,} {self.unit}"
        rate, left = self.rate, self.seconds_left
        return (
            text if left is None else f"{text}, {rate:{',.0f' if rate >= 10 else '.2g'}} a second, {clock(left)} left"
        )

    def advance(self, count: int) -> None:
        self.done += count
        now = time.monotonic()
        if self._bar:
            self._bar.update(self._task, completed=self.done, text=self._text())
        elif now >= self._line_due or (self._line and count and self.done == self.total):
            self._line_due = now + (_NOTEBOOK_SECONDS if self._notebook else _LINE_SECONDS)
            before, self._line = self._line, f"{self.stage}: {self._text()}"
            _write(f"\r{self._line.ljust(len(before))}" if self._notebook else f"{self._line}\n")

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
        elif self._notebook and self._line:
            _write("\n")
        self._bar, self._line_due, self._line = None, float("inf"), ""
