"""Plots, drawn without pyplot, so that they need no display and leave a notebook's own figures alone."""

import io
import os
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")  # Okabe and Ito's.
_MARKERS = "os^Dv<>P"
_SETTINGS: Any = {"text.parse_math": False, "text.usetex": False, "axes.spines.top": False, "axes.spines.right": False}

_drawing = threading.RLock()  # matplotlib's settings and fonts are global.


@contextmanager
def drawing(width: float, height: float) -> Iterator[Any]:
    """A figure of a size in inches, to draw and save inside the context. No text on it is read as mathematics."""
    import matplotlib
    from matplotlib.figure import Figure

    with _drawing, matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure((width, height), dpi=130, layout="constrained")


def save(figure: Any, path: str | os.PathLike[str] | None = None) -> bytes:
    """A figure as PNG, which is also written to any `path`."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", facecolor="white")
    if path is not None:
        Path(path).write_bytes(buffer.getvalue())
    return buffer.getvalue()


def printable(text: str) -> str:
    """Text without the control characters and stray bytes that a file's name may hold."""
    return "".join(letter if letter.isprintable() else "\ufffd" for letter in text)


def style(number: int) -> dict[str, Any]:
    """A line's colour and marker, which tell it from the others in grey too."""
    return {"color": _COLOURS[number % len(_COLOURS)], "marker": _MARKERS[number % len(_MARKERS)], "markersize": 4.5}


def precision_recall(axes: Any, curves: Mapping[str, Sequence[Mapping[str, float]]]) -> None:
    """Draw named curves, each a list of points with a `precision` and a `recall`."""
    lines = []
    for number, curve in enumerate(curves.values()):
        recall, precision = ([point[name] for point in curve] for name in ("recall", "precision"))
        spacing = (0.08 * number / len(curves), 0.08) if len(curve) > 20 else None
        lines += axes.plot(recall, precision, markevery=spacing, **style(number))
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
    axes.grid(alpha=0.3)
    axes.legend(lines, [printable(name) for name in curves])
