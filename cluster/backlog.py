"""The order in which tasks start, and each one's share of the connections to a host. Nothing here does I/O."""

from collections import Counter
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Generic, NamedTuple, TypeVar

from regionmatch.index.io import Allowance, connection_limit, host_of, is_web, url_seconds

Item = TypeVar("Item")


class Turn(NamedTuple, Generic[Item]):
    """A task that may start. It has an allowance if it reads any URL."""

    task: Item
    allowance: Allowance | None


class Backlog(Generic[Item]):
    """The tasks that have not started. Those that have never hold more of a host's connections than its limit."""

    def __init__(self, tasks: Iterable[Item], reads: Callable[[Item], Iterable[str]] | None = None) -> None:
        self._sources, self._reads = [iter(tasks)], reads or (lambda _: ())
        self._next: list[tuple[Item, set[str]]] = []
        self._tasks: Counter[str] = Counter()  # By host: the tasks that have started, and the connections they hold.
        self._connections: Counter[str] = Counter()

    def add(self, tasks: Iterable[Item]) -> None:
        """Put tasks ahead of those that have not been looked at."""
        self._sources.append(iter(tasks))

    def _look_ahead(self, count: int) -> None:
        while self._sources and len(self._next) < count:
            for task in islice(self._sources[-1], 1):
                self._next.append((task, {host_of(key) for key in self._reads(task) if is_web(key)}))
                break
            else:
                self._sources.pop()

    def take(self, threads: int) -> Turn[Item] | None:
        """The next task, for a cluster of this many threads. None if there is none, or all must wait for a host."""
        self._look_ahead(1)
        if not self._next:
            return None
        if not self._next[0][1]:
            return Turn(self._next.pop(0)[0], None)
        self._look_ahead(2 * threads)
        limit, wanted = connection_limit(), Counter(host for _, hosts in self._next for host in hosts)

        def share(host: str) -> int:
            """The free connections, divided among as many more tasks as could run beside those that do."""
            places = min(wanted[host], min(max(threads, 1), limit) - self._tasks[host])
            free = limit - self._connections[host]
            return max(1, free // places) if places > 0 and free > 0 else 0

        for at, (task, hosts) in enumerate(self._next):
            if all(map(share, hosts)):
                shares = {host: share(host) for host in hosts}
                self._tasks.update(hosts)
                self._connections.update(shares)
                del self._next[at]
                return Turn(task, Allowance(shares, url_seconds()) if hosts else None)
        return None

    def finish(self, turn: Turn[Item]) -> Item:
        """Take back a task's connections, and return the task."""
        if turn.allowance:
            self._tasks -= Counter(turn.allowance.connections.keys())
            self._connections -= Counter(turn.allowance.connections)
        return turn.task
