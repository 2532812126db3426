"""Progress of long steps, as log records that the command line draws as bars."""

import logging

logger = logging.getLogger("calibkit.progress")


def report_progress(task: str, done: float, total: float) -> None:
    """Announce that `done` of `total` units of `task` are finished."""
    logger.debug("%s: %g of %g", task, done, total, extra={"progress": (task, done, total)})
