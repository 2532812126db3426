"""The output folder: the finished calibration, its report and its exports."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from calibkit.errors import InputError
from calibkit.records import fingerprint
from calibkit.report.text import summary_html, summary_text
from calibkit.results import Calibration
from calibkit.storage import exports
from calibkit.storage.stages import read_stage

logger = logging.getLogger(__name__)

REPORT = "report.pdf"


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


def complete(folder: Path) -> bool:
    return all((folder / name).exists() for name in ("posterior.nc", "summary.json", REPORT))


def write_exports(result: Calibration, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    exports.write_posterior(folder / "posterior.nc", result)
    exports.write_json(folder / "summary.json", exports.summary(result))
    if len(x := result.next_batch):
        # Ids that no earlier run can have, so that the batch can join the user's tables.
        ids = [f"next-{fingerprint(x)[:6]}-{i + 1}" for i in range(len(x))]
        names = result.parameters.names[: result.parameters.n_model]
        exports.write_parameters(folder / "next_batch.csv", ids, names, x)
    elif (stale := folder / "next_batch.csv").exists():
        # The user's study may read it as part of the ensemble, so it stays.
        logger.info("No more runs are needed; %s is from an earlier calibration", stale)


def write_pdf(result: Calibration, folder: Path, extra_figures: Sequence[Any] = ()) -> None:
    from calibkit.report import write_report

    logger.info("Writing the report")
    write_report(result, folder / REPORT, extra_figures)
