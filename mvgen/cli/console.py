"""All that the commands print. Users' text is shown as it is, and never acts on the terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import typer

from mvgen.data.text import inert

_LABEL_WIDTH = 10


def fact(label: str, text: object) -> None:
    typer.echo(typer.style(label.ljust(_LABEL_WIDTH), bold=True) + inert(str(text)))


def section(title: str, body: object) -> None:
    typer.echo(f"\n{typer.style(inert(title), bold=True)}\n{printable(str(body))}")


def note(text: str) -> None:
    _aside("note", "cyan", inert(text))


def warn(text: str) -> None:
    _aside("warning", "yellow", inert(" ".join(text.split("\n"))))


def error(text: str) -> None:
    _aside("error", "red", printable(text))


def _aside(kind: str, colour: str, text: str) -> None:
    typer.echo(f"{typer.style(kind + ':', fg=colour, bold=True)} {text}", err=True)


def printable(text: str) -> str:
    return "\n".join(map(inert, text.split("\n")))


@contextmanager
def working(description: str) -> Iterator[Callable[[Sequence[Any]], Iterable[Any]]]:
    """A progress bar on a terminal. It pulses until the function it gives wraps some parts."""
    if not sys.stderr.isatty():
        yield iter
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    terminal = Console(stderr=True, markup=False, highlight=False, emoji=False)
    with Progress(*columns, console=terminal, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(inert(description), total=None)
        yield lambda parts: bar.track(parts, task_id=task)
