"""Running a job's tasks on a cluster that starts only if there are any."""

import pickle
import queue
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from typing import Any, TypeVar

from regionmatch.index.errors import ClusterError, Error, UsageError
from regionmatch.index.threads import cores

Task = TypeVar("Task")
Result = TypeVar("Result")

MAX_WORKERS = 1024
_AHEAD = 2  # Tasks in flight for each thread of the cluster.


def _perform(pickled: bytes) -> Any:
    """Run a task that the scheduler carried unopened. Our own errors are results, so that workers log no traceback."""
    try:
        function, task = pickle.loads(pickled)
        return function(task)
    except Error as error:
        return error


class Cluster:
    """Where a job's tasks run: on `client`, on the scheduler at an address, or on `workers` local workers.

    checks:         what each remote worker must pass before the first task; see `preflight`.
    want_dashboard: whether a local cluster serves Dask's dashboard, which takes a second to start.
    """

    def __init__(self, workers: int | None = None, scheduler: str | None = None, client: Any = None) -> None:
        if sum(given is not None for given in (workers, scheduler, client)) > 1:
            raise UsageError("give only one of --workers, --scheduler and client=")
        if workers is not None and not (isinstance(workers, int) and 1 <= workers <= MAX_WORKERS):
            raise UsageError(f"--workers must be a whole number from 1 to {MAX_WORKERS}, not {workers!r}")
        self.local = scheduler is None and client is None
        self.checks: list[Callable[[], None]] = []
        self.want_dashboard = False
        self.dashboard: str | None = None
        self.workers = self._threads = workers or cores()
        self._scheduler, self._given = scheduler, client
        self._client: Any = None
        self._stack = ExitStack()
        self._endings: list[tuple[Any, ...]] = []
        self._recount = 0.0

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, *error: object) -> None:
        with self._stack, suppress(OSError):
            for function, *arguments in self._endings:
                if self.local:
                    function(*arguments)
                elif self._client and self._client.status == "running":
                    self._client.run(function, *arguments, on_error="ignore")

    def start(self) -> Any:
        """Start or join the cluster, unless that is done, and give its client."""
        if self._client is None:
            from regionmatch.cluster.connect import local_client, remote_client
            from regionmatch.cluster.preflight import preflight

            if self.local:
                client = self._stack.enter_context(local_client(self.workers, self.want_dashboard))
            else:
                client = self._given or self._stack.enter_context(remote_client(str(self._scheduler)))
                preflight(client, self.checks)
                self._count(client)
            if self.want_dashboard or not self.local:
                with suppress(KeyError):
                    self.dashboard = client.dashboard_link
            self._client = client
        return self._client

    def _count(self, client: Any) -> None:
        threads = client.nthreads()
        self.workers, self._threads = len(threads), max(1, sum(threads.values()))

    @property
    def threads(self) -> int:
        """How many tasks can run at once."""
        if not self.local:
            self.start()
        return self._threads

    def at_exit(self, function: Callable[..., None], *arguments: Any) -> None:
        """Call a function on every worker when the job ends, however it ends."""
        self._endings.append((function, *arguments))

    def map(
        self,
        function: Callable[[Task], Result],
        tasks: Iterable[Task],
        split: Callable[[Task], Iterable[Task]] | None = None,
    ) -> Iterator[tuple[Task, Result]]:
        """Each task with its result, as they finish, with only a few in flight.

        Dask runs a lost worker's task again. One that keeps killing its workers is replaced by `split(task)`.
        """
        waiting = [iter(tasks)]
        flying: dict[Any, Task] = {}
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        try:
            while waiting or flying:
                while waiting and len(flying) < _AHEAD * self._threads:
                    for task in waiting[-1]:
                        future = self._submit(function, task)
                        flying[future] = task
                        future.add_done_callback(finished.put)
                        break
                    else:
                        waiting.pop()
                if flying:
                    future = self._next(finished)
                    task = flying.pop(future)
                    died, result = self._outcome(future)
                    if not died:
                        yield task, result
                    elif split:
                        waiting.append(iter(split(task)))
                    else:
                        raise ClusterError("a task killed every worker that ran it; give the workers more memory")
        finally:
            if flying and self._client.status == "running":
                with suppress(OSError):
                    self._client.cancel(list(flying))

    def _submit(self, function: Callable[[Task], Any], task: Task) -> Any:
        import cloudpickle

        name = getattr(function, "func", function).__name__.strip("_")
        return self.start().submit(_perform, cloudpickle.dumps((function, task)), key=f"{name}-{uuid.uuid4().hex}")

    def _next(self, finished: "queue.SimpleQueue[Any]") -> Any:
        """The next future to finish. Meanwhile, follow the cluster's size, and give up if it stays empty."""
        from regionmatch.cluster.preflight import require_worker

        while True:
            if not self.local and time.monotonic() > self._recount:
                self._recount = time.monotonic() + 2
                try:
                    if self._client.status != "running":
                        raise OSError
                    self._count(self._client)
                    if not self.workers and finished.empty():
                        require_worker(self._client)
                except (OSError, RuntimeError) as error:
                    raise ClusterError("the scheduler was lost; run the job again") from error
            with suppress(queue.Empty):
                return finished.get(timeout=1)

    def _outcome(self, future: Any) -> tuple[bool, Any]:
        """Whether a task killed its workers, and otherwise its result."""
        from concurrent.futures import CancelledError

        from distributed import KilledWorker

        try:
            result = future.result()
        except KilledWorker:
            return True, None
        except CancelledError as error:
            raise ClusterError("the scheduler was lost, or cancelled a task; run the job again") from error
        if isinstance(result, Error):
            raise result
        return False, result
