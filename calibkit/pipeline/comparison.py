"""One study under several error models, with the runs that it has made already."""

from collections.abc import Sequence
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

from calibkit.errors import InputError
from calibkit.noise.settings import NoiseSettings
from calibkit.pipeline.commands import calibrate_study, open_source
from calibkit.pipeline.outputs import Result
from calibkit.pipeline.settings import PredictiveSettings
from calibkit.pipeline.sources import Ensemble, Simulation
from calibkit.pipeline.study import Study, load_study
from calibkit.pipeline.validation import blaming, validated
from calibkit.report import comparison_rows, write_comparison
from calibkit.storage.exports import write_json
from calibkit.storage.stages import StageFolder

_PARTS: dict[str, dict[str, Any]] = {
    "iid": {"model": "iid"},
    "ar1": {"model": "ar1"},
    "spatial": {"model": "spatial"},
    "student": {"distribution": "student"},
    "log": {"log": True},
    "relative": {"relative": "infer"},
    "nugget": {"nugget": "infer"},
    "bias": {"bias": "infer"},
    "gain": {"gain": "infer"},
}


def compare_error_models(
    path: str | PathLike[str],
    out: str | PathLike[str],
    models: Sequence[str] | None = None,
    *,
    workers: int | None = None,
) -> dict[str, Result]:
    """Calibrate under each of `models`, such as "ar1+student", and write comparison.pdf.

    A study with a surrogate makes no new runs. One that samples the raw simulator has to.
    """
    path, out = Path(path), Path(out)
    study = load_study(path)
    spatial = all(one.coordinates for one in study.observations)
    names = models or (("iid", "spatial") if spatial else ("iid", "ar1", "ar1+nugget"))
    variants = {name: _with_noise(study, name) for name in names}
    results = {}
    with blaming(path), open_source(study, out, workers) as source:
        if isinstance(source, Simulation) and not study.raw:
            made = source.training_runs()
            if not made:
                raise InputError(f"{out} holds no runs of this model; use `calibkit run` first")
            source = Ensemble(made)
        for name, variant in variants.items():
            folder = out / "compare" / name
            folder.mkdir(parents=True, exist_ok=True)
            result = calibrate_study(variant, source, StageFolder(folder))
            assert result is not None
            results[name] = result
        write_comparison(results, out / "comparison.pdf")
        write_json(out / "comparison.json", {"models": list(map(asdict, comparison_rows(results)))})
    return results


def _with_noise(study: Study, name: str) -> Study:
    table: dict[str, Any] = {}
    with blaming(f"error model {name!r}"):
        for part in name.split("+"):
            if part not in _PARTS:
                raise InputError(f"unknown part {part!r}; join any of {', '.join(_PARTS)} by +")
            table |= _PARTS[part]
        noise = validated(NoiseSettings, table)
    changes = {
        "observations": [one.model_copy(update={"noise": noise}) for one in study.observations],
        "sampler": study.sampler.model_copy(update={"exact": False}),
        "predictive": PredictiveSettings(),
    }
    return study.model_copy(update=changes)
