"""Keeping BLAS's threads out of the way of ours."""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any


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
        return self._held() if wanted else nullcontext()

    @contextmanager
    def _held(self) -> Iterator[None]:
        with self.lock:
            for library in () if self.users else _libraries():
                self.undo.callback(library.set_num_threads, library.get_num_threads())
                library.set_num_threads(1)
            self.users += 1
        try:
            yield
        finally:
            with self.lock:
                self.users -= 1
                if not self.users:
                    self.undo.close()


serial_blas = _Limit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=serial_blas.after_fork)
