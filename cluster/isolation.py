"""Work that may crash or hang, done in a child of the worker.

If a decoder dies, only the child is lost, and the worker knows which image killed it. Children also let a local
cluster's threads use one core each. A child serves one job. It starts as `python -m`, so the user's script is not run
again.
"""

import io
import os
import pickle
import resource
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from regionmatch.index.errors import ClusterError, Error
from regionmatch.index.io import ALLOWANCE, WAITING

ATTEMPTS = 2
_IDLE_SECONDS = 900  # A child that its job forgot, or that cannot get ready, ends by itself.
_PIPE_BYTES, _NAP_SECONDS = 65536, 0.005
_SINGLE_THREADED = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

Work = Callable[[int, int], Iterator[Any]]
"""`work(start, stop)` gets ready, and returns an iterator over the results of those items."""


class Died(NamedTuple):
    """The result of an item that killed every child that tried it. `status` is the last child's exit status."""

    status: int

    @property
    def hung(self) -> bool:
        return self.status == -signal.SIGALRM

    def __str__(self) -> str:
        if self.status >= 0:
            return f"exit status {self.status}"
        return f"{signal.strsignal(-self.status)}".partition(":")[0].lower()  # macOS adds the number.


_lock = threading.Lock()
_children: dict[str, list[subprocess.Popen[bytes]]] = defaultdict(list)
_idle: dict[str, list[subprocess.Popen[bytes]]] = defaultdict(list)
_ended: set[str] = set()


def _after_fork() -> None:
    """The children, and the threads that hold the lock, are the parent's."""
    global _lock
    _lock = threading.Lock()
    _children.clear()
    _idle.clear()


os.register_at_fork(after_in_child=_after_fork)


class _Unhurried(io.RawIOBase):
    """A pipe that is read in batches, with a short sleep between. Waking for each result would slow encoding by 5%."""

    def __init__(self, pipe: Any) -> None:
        self._pipe, self._drained = pipe, False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        time.sleep(_NAP_SECONDS * self._drained)
        count: int = self._pipe.raw.readinto(buffer)
        self._drained = count < _PIPE_BYTES // 2
        return count

    def close(self) -> None:
        self._pipe.close()


def _start(job: str) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-P", "-m", __name__]
    environment = os.environ | _SINGLE_THREADED | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    # Its own process group keeps Ctrl-C from the child. The job handles that, and ends its children.
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, process_group=0)
    child.stdout = io.BufferedReader(_Unhurried(child.stdout), _PIPE_BYTES)
    _children[job].append(child)
    return child


def _take(job: str) -> subprocess.Popen[bytes]:
    with _lock:
        if job in _ended:
            raise ClusterError("the job has ended")
        while _idle[job]:
            if (child := _idle[job].pop()).poll() is None:
                return child
        return _start(job)


def _send(child: subprocess.Popen[bytes], request: tuple[Work, int, int, float]) -> None:
    assert child.stdin
    with suppress(BrokenPipeError):  # The next read finds that the child has died.
        pickle.dump((*request, ALLOWANCE.get()), child.stdin)
        child.stdin.flush()


def _stop(child: subprocess.Popen[bytes]) -> int:
    child.kill()
    for pipe in (child.stdin, child.stdout):
        with suppress(OSError):
            pipe.close()  # type: ignore[union-attr]
    return child.wait()


def start_children(job: str, count: int, work: Work) -> None:
    """Have children get ready for a job while the caller does something else."""
    with _lock:
        for _ in range(count - len(_children[job])):
            _idle[job].append(_start(job))
            _send(_idle[job][-1], (work, 0, 0, 0.0))


def end_children(job: str) -> None:
    with _lock:
        _ended.add(job)
        _idle.pop(job, None)
        children = _children.pop(job, [])
    for child in children:
        child.kill()
    for child in children:
        _stop(child)


def _ask(job: str, request: tuple[Work, int, int, float]) -> tuple[list[Any] | None, Died | None]:
    """Send a request to one child. Return its results (None if it never got ready), and its death if it died."""
    results: list[Any] | None = None
    child = _take(job)
    assert child.stdout
    try:
        _send(child, request)
        if not (refusal := pickle.load(child.stdout)):
            results = []
            while len(results) < request[2] - request[1]:
                results.append(pickle.load(child.stdout))
    except (EOFError, ValueError, pickle.UnpicklingError):
        with suppress(subprocess.TimeoutExpired):
            child.wait(5)
        return results, Died(_stop(child))
    with _lock:
        _idle[job].append(child)
    if refusal:
        raise refusal
    return results, None


def guarded(job: str, work: Work, count: int, seconds: float) -> list[Any]:
    """The results of items 0 to `count`, with `Died` for each that crashes its process or takes over `seconds`."""
    results: list[Any] = []
    deaths = false_starts = 0
    while len(results) < count:
        # After a death the item is tried alone, so that a file that was read ahead cannot be the cause.
        given, death = _ask(job, (work, len(results), len(results) + 1 if deaths else count, seconds))
        if given is None:
            if (false_starts := false_starts + 1) > ATTEMPTS:
                raise ClusterError(f"a worker cannot start its encoding process ({death}); see its log")
            continue
        results += given
        deaths, false_starts = (0 if given else deaths) + (death is not None), 0
        if deaths == ATTEMPTS:
            results.append(death)
            deaths = 0
    return results


@contextmanager
def _alarm_paused() -> Iterator[None]:
    """A download has time limits of its own, so waiting for one does not count against an item's."""
    left, _ = signal.setitimer(signal.ITIMER_REAL, 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, left)


def _serve() -> None:
    """Answer requests until the parent goes. The alarm ends this process even from inside a decoder's own code."""
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A bad image would leave a dump in the working folder.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not get among the answers.
    WAITING.set(_alarm_paused)

    def answer(value: Any) -> None:
        pickle.dump(value, answers)
        answers.flush()

    with suppress(EOFError, BrokenPipeError):
        while True:
            signal.alarm(_IDLE_SECONDS)
            work, start, stop, seconds, allowance = pickle.load(sys.stdin.buffer)
            ALLOWANCE.set(allowance)
            try:
                results, refusal = work(start, stop), None
            except Error as error:
                results, refusal = iter(()), error
            if stop > start:
                answer(refusal)
                signal.setitimer(signal.ITIMER_REAL, seconds)
                for result in results:
                    answer(result)
                    signal.setitimer(signal.ITIMER_REAL, seconds)
    os._exit(0)


if __name__ == "__main__":
    _serve()
