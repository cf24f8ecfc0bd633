"""How far a job is: a bar on a terminal or in a notebook, and a line now and then in a log."""

import sys
import time
from datetime import timedelta
from typing import Any

_FIRST_LINE_SECONDS = 3.0
_LINE_SECONDS = 15.0


def clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


class Progress:
    """One stage of a job, shown on standard error if `show` is true."""

    def __init__(self, stage: str, total: int, unit: str, show: bool) -> None:
        self.stage, self.total, self.unit, self.done = stage, total, unit, 0
        self._started = time.monotonic()
        self._line_due = self._started + _FIRST_LINE_SECONDS if show else float("inf")
        self._bar: Any = None
        if show and total and (sys.stderr.isatty() or "ipykernel" in sys.modules):
            from rich import console, progress

            columns = ("{task.description}", progress.BarColumn(), "{task.fields[text]}")
            self._bar = progress.Progress(
                *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._task = self._bar.add_task(stage, total=total, text=self._text())
            self._bar.start()

    @property
    def rate(self) -> float:
        return self.done / max(time.monotonic() - self._started, 1e-9)

    @property
    def seconds_left(self) -> float | None:
        return (self.total - self.done) / self.rate if self.done else None

    def json(self) -> dict[str, Any]:
        names = ("stage", "unit", "done", "total", "rate", "seconds_left")
        return {name: getattr(self, name) for name in names}

    def _text(self) -> str:
        text = f"{self.done:,} of {self.total:,} {self.unit}"
        left = self.seconds_left
        return text if left is None else f"{text}, {self.rate:,.0f} a second, {clock(left)} left"

    def advance(self, count: int) -> None:
        self.done += count
        if self._bar:
            self._bar.update(self._task, completed=self.done, text=self._text())
        elif time.monotonic() >= self._line_due:
            self._line_due = time.monotonic() + _LINE_SECONDS
            print(f"{self.stage}: {self._text()}", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
