"""A small thread pool for work that releases the GIL, and a way to keep BLAS's threads off it.

Numba's own `parallel=True` kills a forked child or aborts under threads, depending on its
backend. This pool may be used from several threads at once, from its own workers, and after a fork.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

TASKS = 16  # work is split by its shape alone, so that sums do not depend on the number of cores
TASK_CELLS = 2**18


def thread_count() -> int:
    """The cores that this process may use, capped by OMP_NUM_THREADS as BLAS's threads are."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cap = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, int(cap))) if cap.isdecimal() else cores or 1


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="mvgen")


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (it loads a BLAS of its own, which must be found too)
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _Limit:
    """The limit holds for the whole process, so the last thread to leave lifts it."""

    def __init__(self) -> None:
        self.lock, self.users, self.undo = threading.Lock(), 0, ExitStack()

    def after_fork(self) -> None:
        self.lock, self.users = threading.Lock(), 0
        self.undo.close()

    def __call__(self, wanted: bool = True) -> AbstractContextManager[None]:
        """Run BLAS on the calling thread alone.

        After even a tiny threaded call its workers spin for tens of milliseconds, on the cores
        that the next pass over the data needs.
        """
        return self if wanted else nullcontext()

    def __enter__(self) -> None:
        with self.lock:
            for library in () if self.users else _libraries():
                self.undo.callback(library.set_num_threads, library.get_num_threads())
                library.set_num_threads(1)
            self.users += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.users -= 1
            if not self.users:
                self.undo.close()


serial_blas = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.after_fork)
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child inherits no threads


def map_threads(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> list[Result]:
    """`[work(item) for item in items]`, with each free thread taking the next item."""
    waiting = deque(enumerate(items))
    if len(waiting) == 1:
        return [work(waiting[0][1])]
    results: dict[int, Result] = {}

    def drain() -> None:
        while True:
            try:
                position, item = waiting.popleft()
            except IndexError:
                return
            try:
                results[position] = work(item)
            except BaseException:
                waiting.clear()
                raise

    n_helpers = min(threads or thread_count(), len(waiting)) - 1
    helpers = []
    with suppress(RuntimeError):  # once the main thread has ended, others must work alone
        for _ in range(n_helpers):
            helpers.append(_pool().submit(drain))
    try:
        drain()
    finally:
        # The caller works too and never waits for a helper that has not begun: no deadlock.
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in errors:
        if error is not None:
            raise error
    return [results[position] for position in range(len(results))]


def split_evenly(length: int, parts: int) -> list[slice]:
    """At most `parts` consecutive slices that cover `range(length)`."""
    parts = max(1, min(parts, length))
    edges = [length * part // parts for part in range(parts + 1)]
    return [slice(start, stop) for start, stop in pairwise(edges)]


def row_parts(n: int, width: int, most: int = TASKS) -> list[slice]:
    """The rows of a matrix in an even number of parts that are worth a thread, or else in one."""
    parts = min(most, n * width // TASK_CELLS)
    return split_evenly(n, parts - parts % 2)
