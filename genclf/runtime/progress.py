"""A progress bar for long work in a terminal or notebook, silent elsewhere."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress

QUIET_SECONDS = 1.5


@contextmanager
def progress_bar(description: str, total: int | None) -> Iterator[Callable[[], None]]:
    """Yield a function to call after each step. The bar shows only once the work is slow."""
    console = Console(stderr=True)
    visible = console.is_terminal or console.is_jupyter
    bar = Progress(console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    task = bar.add_task(description, total=total)
    show_at = time.monotonic() + QUIET_SECONDS

    def advance() -> None:
        bar.advance(task)
        if visible and not bar.live.is_started and time.monotonic() > show_at:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
