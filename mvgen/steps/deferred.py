"""A value that is worked out when it is first needed."""

from collections.abc import Callable
from typing import Any


class Deferred:
    """The work may hold training rows. They go once it is done, and never reach a pickle."""

    def __init__(self, work: Callable[[], Any] | None = None, value: Any = None) -> None:
        self._work, self._value = work, value

    @property
    def value(self) -> Any:
        if (work := self._work) is not None:
            self._value, self._work = work(), None
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        return Deferred, (None, self.value)
