"""Running work on several states at once, in an order that respects their dependencies."""

import threading
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from itertools import islice
from typing import TypeVar

from msgspec import Struct

from statekit.interrupts import pause, stopping

T = TypeVar("T")
R = TypeVar("R")
Progress = Callable[[str, int, int], None]  # What is being done; how much of it; out of how many.


class Workers(Struct, frozen=True):
    jobs: int = 8
    progress: Progress = lambda *_: None
    announce: Callable[[str], None] = lambda _: None  # Says that a slow step begins.

    def map(
        self,
        work: Callable[[T], R],
        items: Sequence[T],
        label: str,
        waits_for: Mapping[int, Collection[int]] | None = None,
    ) -> list[R]:
        """The results, in the items' order. On an interrupt, what has begun cleans up first."""
        if len(items) <= 1:
            return [work(item) for item in items]
        order = TopologicalSorter({n: (waits_for or {}).get(n, ()) for n in range(len(items))})
        order.prepare()
        ready: list[int] = []
        running: dict[Future[R], int] = {}
        results: dict[int, R] = {}
        try:
            with self._pool() as pool:
                while order.is_active():
                    pause(0)
                    self.progress(label, len(results), len(items))
                    for number in order.get_ready():
                        heappush(ready, number)
                    while ready and len(running) < self.jobs:
                        number = heappop(ready)
                        running[pool.submit(work, items[number])] = number
                    for future in wait(running, return_when=FIRST_COMPLETED).done:
                        results[running[future]] = future.result()
                        order.done(running.pop(future))
        finally:
            self.progress(label, len(items), len(items))
        return [results[number] for number in range(len(items))]

    def stream(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """The results in the items' order, with at most `jobs` of them begun or waiting."""
        with self._pool() as pool:
            begun = (pool.submit(work, item) for item in items)
            running = deque(islice(begun, self.jobs))
            while running:
                pause(0)
                yield running.popleft().result()
                running.extend(islice(begun, 1))

    @contextmanager
    def _pool(self) -> Iterator[Executor]:
        """A failure stops this pool's workers, and those of no other run."""
        # A worker may have a pool too, which stops with the outer one.
        outer = stopping.get()
        event = outer or threading.Event()
        with ThreadPoolExecutor(self.jobs, initializer=stopping.set, initargs=(event,)) as pool:
            try:
                yield pool
            except (Exception, KeyboardInterrupt):
                if outer is None:
                    event.set()
                raise
