"""The files that other programs read: posterior.nc, summary.json and tables of parameters."""

import csv
import io
import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from calibkit.arrays import Floats
from calibkit.records import to_tree
from calibkit.results import Calibration
from calibkit.scores import PredictiveTest
from calibkit.storage.stages import FORMAT_VERSION
from calibkit_surrogates.hdf5 import write_atomically


def write_posterior(path: Path, result: Calibration) -> None:
    """NetCDF in ArviZ's layout: groups `posterior` and `sample_stats`, by chain and draw."""
    import h5netcdf

    draws, table = result.draws, result.parameters
    buffer = io.BytesIO()
    with h5netcdf.File(buffer, "w") as file:
        file.attrs.update(
            format_version=FORMAT_VERSION, seed=result.seed, reliable=int(result.reliable)
        )
        posterior, statistics = map(file.create_group, ("posterior", "sample_stats"))
        for group in (posterior, statistics):
            group.attrs["inference_library"] = "calibkit"
            for name, size in zip(("chain", "draw"), draws.values.shape, strict=False):
                group.dimensions[name] = size
                group.create_variable(name, (name,), data=np.arange(size))
        for j, name in enumerate(draws.names):
            variable = posterior.create_variable(
                _netcdf_name(name), ("chain", "draw"), data=draws.values[:, :, j]
            )
            variable.attrs.update(long_name=table.labels[j], units=table.units[j])
        statistics.create_variable("log_likelihood", ("chain", "draw"), data=draws.log_likelihood)
    write_atomically(path, buffer.getvalue())


def _netcdf_name(name: str) -> str:
    """A slash would open a group, and two names belong to the dimensions."""
    return f"{name}_" if name in ("chain", "draw") else name.replace("/", "\N{DIVISION SLASH}")


def summary(result: Calibration) -> dict[str, Any]:
    """The content of summary.json."""
    draws, table, check = result.draws, result.parameters, result.surrogate_check
    columns = {
        "mean": draws.pooled.mean(axis=0),
        "sd": draws.pooled.std(axis=0, ddof=1),
        **{f"q{p:02d}": np.percentile(draws.pooled, p, axis=0) for p in (5, 50, 95)},
        "rhat": draws.rhat,
        "ess": draws.ess,
        "units": table.units,
        "prior": table.priors,
    }
    held_out = sum(int(one.held_out.sum()) for one in result.series)
    return {
        "title": result.title,
        "reliable": result.reliable,
        "reasons": result.reasons,
        "remedies": [reason.remedy for reason in result.verdict.reasons],
        "cautions": [caution.text for caution in result.verdict.cautions],
        "simulator_runs": result.n_runs,
        "failed_runs": result.n_failed,
        "n_observations": sum(len(one.values) for one in result.series) - held_out,
        "n_held_out": held_out,
        "crps": result.predictive["posterior"].crps,
        "parameters": {
            name: {key: column[j] for key, column in columns.items()}
            for j, name in enumerate(draws.names)
        },
        "fixed": table.fixed,
        "predictive": {name: _scores(test) for name, test in result.predictive.items()},
        "screen": result.screen and _numbers(result.screen),
        "surrogate": check and _numbers(check),
        "sampler": _numbers(draws),
        "faults": result.faults,
        "seed": result.seed,
        "versions": result.versions,
    }


def _scores(test: PredictiveTest) -> dict[str, Any]:
    return {**_numbers(test), "held_out": test.held_out and _numbers(test.held_out)}


def _numbers(record: Any) -> dict[str, Any]:
    """A result's single numbers and texts, without its arrays."""
    return {key: value for key, value in to_tree(record).items() if np.isscalar(value)}


def _as_json(node: Any) -> Any:
    """Plain values, with null for NaN and infinity, which JSON cannot hold."""
    if isinstance(node, dict):
        return {key: _as_json(value) for key, value in node.items()}
    if isinstance(node, list | tuple):
        return [_as_json(value) for value in node]
    value = node.item() if isinstance(node, np.generic) else node
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_json(path: Path, content: dict[str, Any]) -> None:
    plain = _as_json({"format_version": FORMAT_VERSION, **content})
    write_atomically(path, json.dumps(plain, indent=2, ensure_ascii=False).encode())


def write_parameters(path: Path, ids: Sequence[str], names: Sequence[str], x: Floats) -> None:
    """A table of runs to make, in the form that an imported ensemble has."""
    text = io.StringIO()
    header = [f"'{name}" if name.startswith(tuple("=+-@")) else name for name in names]
    rows = [[run_id, *row] for run_id, row in zip(ids, x.tolist(), strict=True)]
    csv.writer(text, lineterminator="\n").writerows([["run", *header], *rows])
    write_atomically(path, text.getvalue().encode())
