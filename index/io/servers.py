"""Asking one web server for many URLs: trying again, waiting when it says so, and giving up when it is down."""

import threading
import time
from collections.abc import Callable

from regionmatch.index.io.connections import Connections
from regionmatch.index.io.receipts import Receipt
from regionmatch.index.io.web import Body, WebError, get

DELAYS = (0.2, 1.0)  # The seconds before each new try, after a fault that may pass.
BUSY_DELAYS = (0.5, 1.0, 2.0, 4.0, 8.0)  # The same for a server that asks for fewer requests but names no time.
OUTAGE = 16  # After this many URLs in a row have failed, the server is taken to be down.


class Server:
    """Threads may share one.

    patience: the most seconds that one URL waits between its tries, in all.
    ended:    once this is set, nothing waits any longer.
    """

    def __init__(self, connections: Connections, patience: float, ended: threading.Event) -> None:
        self.connections, self._patience, self._ended = connections, patience, ended
        self._lock = threading.Lock()
        self._resume = 0.0  # No request starts before this time.
        self._answers = 0
        self._outages: dict[str, tuple[int, WebError]] = {}  # By scheme and port: the failures in a row, and the last.

    def get(self, url: str, known: Receipt, limit: int, hold: Callable[[int], None]) -> Body:
        """`web.get`, tried again where that may help."""
        self._refuse_if_down(port := "/".join(url.split("/", 3)[:3]).partition("?")[0])
        try:
            body = self._insist(lambda: get(self.connections, url, known, limit, hold))
        except WebError as error:
            with self._lock:
                failures, _ = self._outages.get(port, (0, error))
                self._outages[port] = (failures + 1) * error.outage, error
            raise
        with self._lock:
            self._answers += 1
            self._outages.pop(port, None)
        return body

    def _refuse_if_down(self, port: str) -> None:
        """Each request to a server that is down would wait out all its time limits.

        If it takes connections, the fault may lie with a run of URLs. So one is still tried at ever longer gaps.
        """
        with self._lock:
            failures, last = self._outages.get(port, (0, None))
            if last and failures >= OUTAGE:
                self._outages[port] = failures + 1, last
                if not (last.reached and failures.bit_count() == 1):
                    raise WebError(str(last))

    def _insist(self, request: Callable[[], Body]) -> Body:
        deadline, tries, own = time.monotonic() + self._patience, 0, 0.0
        while True:
            answers = self._answers
            while (wait := max(own, self._resume) - time.monotonic()) > 0 and not self._ended.wait(wait):
                pass
            try:
                return request()
            except WebError as error:
                if error.busy and self._answers != answers:
                    tries = 0  # The server is rationing its answers, so this URL's turn will come.
                delays = BUSY_DELAYS if error.busy else DELAYS
                if not error.passing or tries >= len(delays) or self._ended.is_set():
                    raise
                own = time.monotonic() + (delays[tries] if error.wait is None else max(error.wait, 0.1))
                if own > deadline:
                    later = f"{error}, and asks for a longer wait; try again later"
                    raise (WebError(later, outage=True) if error.wait else error) from None
                if error.busy:
                    with self._lock:
                        self._resume = max(self._resume, own)
                tries += 1
