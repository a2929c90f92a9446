"""How every benchmark times its work and prints its table."""

import time
from collections.abc import Callable, Iterable, Sequence


def best_time(work: Callable[[], object], budget: float = 0.5) -> float:
    """Seconds per warm call: the best of the batches that fit in the budget, and at least two."""

    def batch(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            work()
        return (time.perf_counter() - start) / calls

    work()
    deadline = time.perf_counter() + budget
    best = batch(1)
    calls = max(1, int(0.002 / best))
    while True:
        best = min(best, batch(calls))
        if time.perf_counter() > deadline:
            return best


def duration(seconds: float) -> str:
    if seconds < 1e-4:
        return f"{seconds * 1e6:.3g} µs"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row at a time, so that a long run shows progress."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
