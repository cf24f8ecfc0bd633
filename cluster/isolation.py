"""Work that may crash or hang, done in a child of the worker.

If a decoder dies, only the child is lost, and the worker knows which image killed it. Children also let a local
cluster's threads use one core each. A child serves one job. It starts as `python -m`, so the user's script is not run
again.
"""

import gc
import mmap
import os
import pickle
import resource
import signal
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, NamedTuple

from regionmatch.index.errors import ClusterError, Error
from regionmatch.index.io import ALLOWANCE, WAITING

ATTEMPTS = 2
_IDLE_SECONDS = 900  # A child that its job forgot, or that cannot get ready, ends by itself.
_BUNCH = 64  # results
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


class _Child(NamedTuple):
    """A process, and memory that it shares, in which it notes the item that it is at, counted from a request's start.

    Results come in bunches, since waking for each would slow encoding by 5%. So only that note tells where it died.
    """

    process: subprocess.Popen[bytes]
    at: memoryview


_lock = threading.Lock()
_children: dict[str, list[_Child]] = defaultdict(list)
_idle: dict[str, list[_Child]] = defaultdict(list)
_ended: set[str] = set()


def _after_fork() -> None:
    """The children, and the threads that hold the lock, are the parent's."""
    global _lock
    _lock = threading.Lock()
    _children.clear()
    _idle.clear()


os.register_at_fork(after_in_child=_after_fork)


def _counter(descriptor: int) -> memoryview:
    return memoryview(mmap.mmap(descriptor, 8)).cast("q")


def _start(job: str) -> _Child:
    environment = os.environ | _SINGLE_THREADED | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    with open(os.memfd_create("regionmatch"), "r+b") if sys.platform == "linux" else tempfile.TemporaryFile() as file:
        file.truncate(8)
        command, shared, pipe = [sys.executable, "-P", "-m", __name__], file.fileno(), subprocess.PIPE
        # Its own process group keeps Ctrl-C from the child. The job handles that, and ends its children.
        process = subprocess.Popen(
            [*command, str(shared)], stdin=pipe, stdout=pipe, env=environment, process_group=0, pass_fds=[shared]
        )
        _children[job].append(child := _Child(process, _counter(shared)))
    return child


def _take(job: str) -> _Child:
    with _lock:
        if job in _ended:
            raise ClusterError("the job has ended")
        while _idle[job]:
            if (child := _idle[job].pop()).process.poll() is None:
                return child
        return _start(job)


def _send(child: _Child, request: tuple[Work, int, int, float]) -> None:
    assert child.process.stdin
    child.at[0] = 0
    with suppress(BrokenPipeError):  # The next read finds that the child has died.
        pickle.dump((*request, ALLOWANCE.get()), child.process.stdin)
        child.process.stdin.flush()


def _stop(process: subprocess.Popen[bytes]) -> int:
    process.kill()
    for pipe in (process.stdin, process.stdout):
        with suppress(OSError):
            pipe.close()  # type: ignore[union-attr]
    return process.wait()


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
        child.process.kill()
    for child in children:
        _stop(child.process)


def _ask(job: str, request: tuple[Work, int, int, float]) -> tuple[list[Any] | None, Died | None, int]:
    """Send a request to one child. Return its results (None if it never got ready), and its death and last item."""
    results: list[Any] | None = None
    child, (_, start, stop, _) = _take(job), request
    answers = child.process.stdout
    assert answers
    try:
        _send(child, request)
        if not (refusal := pickle.load(answers)):
            results = []
            while len(results) < stop - start:
                results += pickle.load(answers)
    except (EOFError, ValueError, pickle.UnpicklingError):
        with suppress(subprocess.TimeoutExpired):
            child.process.wait(5)
        return results, Died(_stop(child.process)), min(start + child.at[0], stop - 1)
    with _lock:
        _idle[job].append(child)
    if refusal:
        raise refusal
    return results, None, stop - 1


def guarded(job: str, work: Work, count: int, seconds: float) -> list[Any]:
    """The results of items 0 to `count`, with `Died` for each that crashes its process or takes over `seconds`.

    With 0 `seconds` there is no limit.
    """
    results: list[Any] = []
    deaths: dict[int, list[Died]] = defaultdict(list)
    false_starts = 0
    while (start := len(results)) < count:
        if len(deaths.get(start, ())) == ATTEMPTS:
            results.append(deaths.pop(start)[-1])
            continue
        # After a death the item is tried alone, so that a file that was read ahead cannot be the cause.
        stop = start + 1 if start in deaths else min((item for item in deaths if item > start), default=count)
        given, death, item = _ask(job, (work, start, stop, seconds))
        if given is None:
            if (false_starts := false_starts + 1) > ATTEMPTS:
                raise ClusterError(f"a worker cannot start its encoding process ({death}); see its log")
            continue
        results, false_starts = results + given, 0
        if death:
            deaths[item].append(death)
    return results


_TURN: ContextVar[Callable[[int], None]] = ContextVar("turn", default=lambda _: None)


def turn_to(item: int) -> None:
    """Say which item of its request a child now works on, if that is not the next result's. Its time starts anew."""
    _TURN.get()(item)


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
    gc.set_threshold(100_000)  # Collecting garbage during imports would add a tenth to the time to get ready.
    WAITING.set(_alarm_paused)
    at, seconds = _counter(int(sys.argv[1])), 0.0

    def turn(item: int) -> None:
        at[0] = item
        signal.setitimer(signal.ITIMER_REAL, seconds)

    _TURN.set(turn)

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
            gc.set_threshold(2000)
            if stop > start:
                answer(refusal)
                turn(0)
                bunch = []
                for done, result in enumerate(results, 1):
                    bunch.append(result)
                    if len(bunch) == _BUNCH or done == stop - start:
                        answer(bunch)
                        bunch = []
                    turn(done)
    os._exit(0)


if __name__ == "__main__":
    _serve()
