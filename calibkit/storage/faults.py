"""What went wrong with workers, kept across restarts so that the report can show it."""

import logging
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from calibkit.storage.journal import Journal

logger = logging.getLogger(__name__)
_MAX_LINES = 20


class FaultLog:
    def __init__(self, folder: Path | None) -> None:
        self._journal = Journal(folder / "faults.jsonl" if folder else None)
        self._counts = Counter(record["text"] for record in self._journal)

    def add(self, text: str) -> None:
        if text not in self._counts:
            logger.warning("%s", text)
        self._counts[text] += 1
        self._journal.append([{"text": text}])

    def lines(self) -> list[str]:
        return summarise(self._counts)


def summarise(counts: Mapping[str, int]) -> list[str]:
    """A line for each of the commonest faults, and one for the rest."""
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    lines = [text + (f" ({n} times)" if n > 1 else "") for text, n in ranked[:_MAX_LINES]]
    if others := sum(n for _, n in ranked[_MAX_LINES:]):
        lines.append(f"and {others} more")
    return lines
