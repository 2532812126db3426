"""The output folder: the finished calibration, its report and its exports."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from calibkit.errors import InputError
from calibkit.records import fingerprint
from calibkit.report.text import summary_html, summary_text
from calibkit.results import Calibration
from calibkit.storage import exports
from calibkit.storage.stages import StageFolder, read_stage

logger = logging.getLogger(__name__)

REPORT = "report.pdf"
NEXT_BATCH = "next_batch.csv"
_MARK = "report"


@dataclass(frozen=True, repr=False)
class Result(Calibration):
    """A calibration that can show and save itself."""

    def __repr__(self) -> str:
        return summary_text(self)

    def _repr_html_(self) -> str:
        return summary_html(self)

    def summary(self) -> dict[str, Any]:
        """The content of summary.json."""
        return exports.summary(self)

    def save(self, folder: str | PathLike[str], extra_figures: Sequence[Any] = ()) -> None:
        """Write posterior.nc, summary.json, report.pdf, and next_batch.csv if runs are wanted."""
        write_exports(self, Path(folder))
        write_pdf(self, Path(folder), extra_figures)


def load_calibration(folder: str | PathLike[str]) -> Result:
    """The finished calibration in an output folder."""
    result = read_stage(Path(folder) / "calibration.h5", Result)
    if result is None:
        raise InputError(f"{folder} holds no finished calibration; make one with `calibkit run`")
    return result


def write_unless_current(
    result: Calibration, stages: StageFolder, figures: Callable[[Any], Sequence[Any]], key: str
) -> None:
    """Write the exports and the report, unless those in the folder are whole and from `key`."""
    folder = stages.folder
    assert folder is not None
    wanted = ["posterior.nc", "summary.json", REPORT, *[NEXT_BATCH] * bool(len(result.next_batch))]
    if stages.load(_MARK, str, key) is None or not all((folder / n).exists() for n in wanted):
        # The draws are safe on disk before any figure is drawn.
        write_exports(result, folder)
        write_pdf(result, folder, figures(result))
        stages.save(_MARK, key, REPORT)


def write_exports(result: Calibration, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{_MARK}.h5").unlink(missing_ok=True)
    exports.write_posterior(folder / "posterior.nc", result)
    exports.write_json(folder / "summary.json", exports.summary(result))
    path, x, table = folder / NEXT_BATCH, result.next_batch, result.parameters
    if path.exists():
        # The user may be running that batch, and needs its parameters when the runs come back.
        path.replace(folder / f"batch-{fingerprint(path)[:6]}.csv")
    if len(x):
        # Ids that no earlier run can have, so that the batch can join the user's tables.
        ids = [f"next-{fingerprint(x)[:6]}-{i + 1}" for i in range(len(x))]
        values = np.hstack([x, np.tile(list(table.fixed.values()), (len(x), 1))])
        exports.write_parameters(path, ids, [*table.names[: table.n_model], *table.fixed], values)


def write_pdf(result: Calibration, folder: Path, extra_figures: Sequence[Any] = ()) -> None:
    from calibkit.report import write_report

    logger.info("Writing the report")
    write_report(result, folder / REPORT, extra_figures)
