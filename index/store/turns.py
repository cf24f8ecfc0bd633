"""Asking writers to pause. One that publishes many versions a second would otherwise win every race.

A turn only saves time. Nothing is lost if its file is ignored, overwritten or left behind.
"""

import secrets
import time
from contextlib import suppress

from regionmatch.index.errors import StoreError
from regionmatch.index.store.store import Store

_TURN = "turn.txt"
_SECONDS = 1.0, 20.0  # The range of a turn's length.
_POLL_SECONDS = 0.01


def _read(store: Store) -> bytes:
    with suppress(StoreError):
        return store.files.read(_TURN)
    return b""


def _end(store: Store) -> None:
    with suppress(StoreError):
        store.files.delete([_TURN])


class Precedence:
    """A context for the attempts to publish one version. Leaving it lets the writers go on."""

    def __init__(self, store: Store) -> None:
        self._store, self._last, self.asked = store, time.monotonic(), False

    def __enter__(self) -> "Precedence":
        return self

    def __exit__(self, *error: object) -> None:
        if self.asked:
            _end(self._store)

    def ask(self) -> None:
        """Ask for twice as long as the last attempt took."""
        self._last, taken, self.asked = time.monotonic(), time.monotonic() - self._last, True
        self._store.files.replace(_TURN, f"{2 * taken:.3f} {secrets.token_hex(8)}\n".encode())


def give_way(store: Store, lapsed: bytes) -> bytes:
    """Wait until any turn is over. Return the one that ran out, to give as `lapsed` in case it cannot be deleted."""
    while (turn := _read(store)) and turn != lapsed:
        seconds, longest = _SECONDS
        with suppress(ValueError):
            seconds = max(seconds, min(longest, float(turn.partition(b" ")[0])))
        deadline = time.monotonic() + seconds
        while _read(store) == turn:
            if time.monotonic() > deadline:  # Whoever asked has died.
                _end(store)
                return turn
            time.sleep(_POLL_SECONDS)
    return lapsed
