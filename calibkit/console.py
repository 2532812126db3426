"""Messages and progress bars on the terminal, or plain lines in a job's log."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

_SECONDS_BETWEEN_LINES = 15.0


class _ProgressHandler(logging.Handler):
    """Shows the latest task as a bar; without a terminal, as a line now and then."""

    def __init__(self, bars: Progress) -> None:
        super().__init__()
        self.bars, self.task, self.last_line = bars, "", time.monotonic()
        self.bar = bars.add_task("", visible=False)

    def emit(self, record: logging.LogRecord) -> None:
        if not hasattr(record, "progress"):
            if record.levelno >= logging.INFO:
                warning = "warning: " if record.levelno >= logging.WARNING else ""
                self._line(warning + record.getMessage())
            return
        task, done, total = record.progress
        if task != self.task:
            self.task = task
            self.bars.reset(self.bar, description=task)
        self.bars.update(self.bar, completed=done, total=total, visible=done < total)
        if self.bars.disable and time.monotonic() - self.last_line > _SECONDS_BETWEEN_LINES:
            self._line(f"{task}: {done:,.0f} of {total:,.0f}")

    def _line(self, text: str) -> None:
        self.last_line = time.monotonic()
        self.bars.console.out(text, highlight=False)


@contextmanager
def showing_progress() -> Iterator[None]:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
    logger = logging.getLogger("calibkit")
    with Progress(
        *columns,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as bars:
        handler, level = _ProgressHandler(bars), logger.level
        logger.addHandler(handler)
        logger.setLevel(logging.DEBUG)
        try:
            yield
        finally:
            logger.removeHandler(handler)
            logger.setLevel(level)
