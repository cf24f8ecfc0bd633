"""Running a job's tasks on a cluster that starts only if there are any."""

import pickle
import queue
import sys
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

from regionmatch.cluster.backlog import Backlog, Turn
from regionmatch.index.errors import ClusterError, Keyword, UsageError
from regionmatch.index.io import allowed
from regionmatch.index.runtime import cores, whole_number

Task = TypeVar("Task")
Result = TypeVar("Result")

MAX_WORKERS = 1024
_AHEAD = 2  # Tasks in flight for each thread of the cluster.
_RECOUNT_SECONDS = 1.0
_LOST = "the scheduler was lost, or cancelled the job; run it again"
_KILLER = object()  # In place of the result of a task that killed each worker that ran it.


def step_aside() -> None:
    """From inside a task that has mostly waiting left to do, let its worker start another. Elsewhere, do nothing."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # This is no worker's thread.
            distributed.secede()


def _check_choice(workers: Any, scheduler: Any, client: Any) -> None:
    if sum(given is not None for given in (workers, scheduler, client)) > 1:
        raise UsageError("give only one of ", Keyword("workers"), ", ", Keyword("scheduler"), " and a client")
    if scheduler is not None and not (isinstance(scheduler, str) and scheduler.strip()):
        raise UsageError(Keyword("scheduler"), f" takes an address such as tls://HOST:8786, not {scheduler!r}")
    if client is not None:
        if not hasattr(client, "nthreads"):
            raise UsageError(f"client= takes a Dask Client, not a {type(client).__name__}; an address is scheduler=")
        if client.status != "running" or client.asynchronous:
            raise UsageError("client= must be connected, and not made with asynchronous=True")


class Cluster:
    """Where a job's tasks run: on `client`, on the scheduler at an address, or on `workers` local workers.

    checks:         what each remote worker must pass before its first task; see `preflight`.
    want_dashboard: whether a local cluster serves Dask's dashboard, which takes a second to start.
    """

    def __init__(self, workers: int | None = None, scheduler: str | None = None, client: Any = None) -> None:
        _check_choice(workers, scheduler, client)
        workers = None if workers is None else whole_number("workers", workers, 1, MAX_WORKERS)
        self.local = scheduler is None and client is None
        self.checks: list[Callable[[], None]] = []
        self.want_dashboard = False
        self.dashboard: str | None = None
        self.workers = self._threads = (workers or cores()) if self.local else 0
        self._scheduler, self._given = scheduler, client
        self._id = uuid.uuid4().hex
        self._client: Any = None
        self._stack = ExitStack()
        self._endings: list[tuple[Any, ...]] = []
        self._recount = 0.0
        self._paused: dict[str, float] = {}  # When each worker was first seen paused with no task running.
        self._lost = False

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *error: object) -> None:
        with self._stack, suppress(OSError, RuntimeError, CancelledError):
            for function, *arguments in self._endings:
                if self.local:
                    function(*arguments)
                elif self._reachable:
                    from regionmatch.cluster.connect import PARTING_SECONDS

                    self._client.run(function, *arguments, on_error="ignore", callback_timeout=PARTING_SECONDS)

    @property
    def _reachable(self) -> bool:
        return self._client is not None and self._client.status == "running" and not self._lost

    @contextmanager
    def _asking(self) -> Iterator[None]:
        """Wrap calls to the scheduler. Dask reports a lost scheduler by many errors, which all become one."""
        try:
            if not self._reachable:
                raise ConnectionError
            yield
        except Exception as error:
            if self._reachable and not isinstance(error, OSError | CancelledError):
                raise
            self._lost = True
            raise ClusterError(_LOST) from error

    def start(self) -> Any:
        """Start or join the cluster, unless that is done, and give its client."""
        if self._client is None:
            from regionmatch.cluster import connect, preflight

            connect.wait_seconds()  # Refuse a wrong REGIONMATCH_WAIT before anything starts.
            if self.local:
                self._client = self._stack.enter_context(connect.local_client(self.workers, self.want_dashboard))
            else:
                self._client = self._given or self._stack.enter_context(connect.remote_client(str(self._scheduler)))
                self.checks.insert(0, preflight.dask_check())
                with self._asking():
                    preflight.require_scheduler(self._client)
                self._follow()
                with self._asking():
                    preflight.preflight(self._client, self.checks, self._id)
            if self.want_dashboard or not self.local:
                self.dashboard = connect.dashboard_link(self._client, self.local)
        return self._client

    def _follow(self, stalled: bool = False) -> None:
        """Keep up with a remote cluster's size, and give up if no worker takes tasks. See `require_worker`."""
        from regionmatch.cluster.preflight import require_worker

        if not self.local and time.monotonic() >= self._recount:
            with self._asking():
                threads, paused = require_worker(self._client, stalled)
            self.workers, self._threads = len(threads), sum(threads.values())
            self._paused = {worker: self._paused.get(worker, time.monotonic()) for worker in paused}
            self._recount = time.monotonic() + _RECOUNT_SECONDS

    def _stranded(self, futures: Iterable[Any]) -> list[Any]:
        """The futures whose tasks wait on a worker that stays paused. Dask would leave them there for ever."""
        from regionmatch.cluster.connect import wait_seconds

        workers = [worker for worker, since in self._paused.items() if time.monotonic() - since > wait_seconds()]
        if not workers:
            return []
        with self._asking():
            held = self._client.sync(self._client.scheduler.processing, workers=None, callback_timeout=wait_seconds())
        keys = {key for worker in workers for key in held.get(worker, ())}
        return [future for future in futures if future.key in keys]

    @property
    def threads(self) -> int:
        """How many tasks can run at once."""
        if not self.local:
            self.start()
        return self._threads

    def at_exit(self, function: Callable[..., None], *arguments: Any) -> None:
        """Call a function once on every worker when the job ends, however it ends."""
        if (function, *arguments) not in self._endings:
            self._endings.append((function, *arguments))

    def map(
        self,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        split: Callable[[Task], Iterable[Task]] | None = None,
        reads: Callable[[Task], Iterable[str]] | None = None,
    ) -> Iterator[tuple[Task, Result]]:
        """Each task with its result, as they finish, with only a few in flight.

        Dask runs a lost worker's task again. One that keeps killing its workers is replaced by `split(task)`.
        `reads(task)` gives the keys that a task reads, so that tasks can share each host's limit on connections.
        """
        waiting = Backlog(tasks, reads)
        flying: dict[Any, Turn[Task]] = {}
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        stalled = False
        try:
            while True:
                while len(flying) < _AHEAD * max(1, self._threads) and (turn := waiting.take(self._threads)):
                    future = self._submit(function, turn)
                    flying[future] = turn
                    future.add_done_callback(finished.put)
                if not flying:
                    break
                self._follow(stalled)
                try:
                    future, stalled = finished.get(timeout=_RECOUNT_SECONDS), False
                except queue.Empty:
                    stalled = True
                    for future in self._stranded(flying):
                        waiting.add([waiting.finish(flying.pop(future))])
                        future.release()
                    continue  # Submit more tasks if the cluster has grown.
                if future not in flying:  # It was stranded, and its task has another.
                    continue
                result, task = self._result(future), waiting.finish(flying.pop(future))
                future.release()  # Otherwise Dask would run it again if its worker were lost.
                if result is not _KILLER:
                    yield task, result
                elif split:
                    waiting.add(split(task))
                else:
                    raise ClusterError("a task killed every worker that ran it; give the workers more memory")
        finally:
            for future in flying:
                future.release()

    def _submit(self, function: Callable[[Task], Any], turn: Turn[Task]) -> Any:
        from regionmatch.cluster.preflight import sealed

        client = self.start()
        name = getattr(getattr(function, "func", function), "__name__", "task").strip("_")
        work = partial(function, turn.task)
        work = partial(allowed, turn.allowance, work) if turn.allowance else work
        call = sealed(self._id, [] if self.local else self.checks, work)
        # Dask warns of a large task, and the user could do nothing about it.
        with self._asking(), warnings.catch_warnings(action="ignore") if len(call) > 1e6 else nullcontext():
            return client.submit(pickle.loads, call, key=f"{name}-{uuid.uuid4().hex}")

    def _result(self, future: Any) -> Any:
        from distributed import KilledWorker

        from regionmatch.cluster.connect import wait_seconds
        from regionmatch.cluster.preflight import unsealed

        while future.status != "error":
            with self._asking():
                try:
                    result = future.result(wait_seconds())
                    break
                except Exception as error:
                    if future.status != "error" and not isinstance(error, TimeoutError):
                        raise
            self._follow(stalled=True)  # The result was lost with its worker, so Dask runs the task again.
        else:
            result = future.exception().with_traceback(future.traceback())
        return _KILLER if isinstance(result, KilledWorker) else unsealed(result)
