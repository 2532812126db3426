"""The whole calibration as one call."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.execution.workers import WorkerChoice
from calibkit.noise.settings import NoiseSettings
from calibkit.observations import as_outputs, observe_values
from calibkit.parameters import ParameterSpace, SpaceLike
from calibkit.pipeline.calibration import calibrate_job
from calibkit.pipeline.job import start_job
from calibkit.pipeline.outputs import Result
from calibkit.pipeline.settings import Method
from calibkit.pipeline.sources import Ensemble, Simulation, open_simulation
from calibkit.pipeline.validation import blaming, validated
from calibkit.simulators.ensemble import check_points
from calibkit.simulators.python import FunctionSimulator
from calibkit.storage.lock import lock_folder
from calibkit.storage.stages import StageFolder

_SHORTCUTS = {
    "kind": ("surrogate", "kind"),
    "runs": ("design", "runs"),
    "refine": ("refinement", "enabled"),
    "max_runs": ("refinement", "max_runs"),
    "batch_size": ("refinement", "batch_size"),
    "target_ess": ("sampler", "target_ess"),
    "exact": ("sampler", "exact"),
}


def calibrate(
    simulate: Callable[[Floats], Any] | tuple[ArrayLike, ArrayLike],
    space: SpaceLike,
    observed: ArrayLike,
    *,
    noise_sd: ArrayLike | None = None,
    noise: str | Mapping[str, Any] | None = None,
    time: ArrayLike | None = None,
    held_out: ArrayLike | None = None,
    workers: WorkerChoice = None,
    out: str | PathLike[str] | None = None,
    seed: int | None = None,
    **settings: Any,
) -> Result:
    """Calibrate a simulator against observations, and judge the result.

    Parameters
    ----------
    simulate
        Maps the free parameters (d,) to outputs (m,); or a pair (x, y) of runs made elsewhere.
    observed
        (m,), with NaN for missing values, or a pandas Series.
    noise_sd
        The errors' sd: one number, or one for each observation. Inferred if not given.
    noise
        The error model, by name or as a table like the study file's. The default is
        independent errors, or errors correlated in time where there is a `time`.
    time, held_out
        Each observation's time, and whether it is kept out of the likelihood as a test.
    workers
        A number of processes, a `concurrent.futures.Executor`, or "mpi".
    out
        A folder for the report and every run. Repeating the call then resumes.
    **settings
        Tables of the study file, such as `screen={"quantile": 0.8}`, and the shortcuts `kind`,
        `runs`, `refine`, `max_runs`, `batch_size`, `target_ess` and `exact`.
    """
    space = ParameterSpace.of(space)
    method = validated(Method, {**_tables(settings), "seed": seed})
    table = {"model": noise} if isinstance(noise, str) else dict(noise or {})
    one_sd = noise_sd is not None and np.ndim(noise_sd) == 0
    with blaming("noise"):
        errors = validated(NoiseSettings, {**table, "sd": noise_sd} if one_sd else table)
    series = observe_values(
        observed, time=time, sd=None if one_sd else noise_sd, held_out=held_out, noise=errors
    )
    stages = StageFolder(None if out is None else Path(out))
    with ExitStack() as stack:
        source: Simulation | Ensemble
        if callable(simulate):
            simulator = FunctionSimulator(simulate, space)
            if workers is None and "workers" in method.execution.model_fields_set:
                workers = method.execution.workers
            source = stack.enter_context(
                open_simulation(simulator, workers, stages.folder, method.execution)
            )
        else:
            method.require_no_runs()
            source = _ensemble(space, simulate)
            stack.enter_context(lock_folder(stages.folder) if stages.folder else nullcontext())
        job = start_job(method, space, [series], source, stages)
        result = calibrate_job(job)
        assert result is not None
        if stages.folder:
            stages.save("calibration", job.identity, result)
            result.save(stages.folder)
    return result


def _tables(settings: dict[str, Any]) -> dict[str, Any]:
    tables = {key: value for key, value in settings.items() if key not in _SHORTCUTS}
    if isinstance(tables.get("surrogate"), str):
        tables["surrogate"] = {"kind": tables["surrogate"]}
    for shortcut in settings.keys() & _SHORTCUTS.keys():
        table, key = _SHORTCUTS[shortcut]
        tables[table] = {**tables.get(table, {}), key: settings[shortcut]}
    return tables


def _ensemble(space: ParameterSpace, given: Any) -> Ensemble:
    if not (isinstance(given, tuple | list) and len(given) == 2):
        raise InputError("give a function to simulate with, or a pair (x, y) of runs")
    x, y = given
    # A table's rows keep their labels, by which they are matched to the observations.
    rows = [row for _, row in y.iterrows()] if hasattr(y, "columns") else np.asarray(y, dtype=float)
    points = space.as_points(x)
    if len(points) != len(rows):
        raise InputError(f"x has {len(points)} runs but y has {len(rows)}; give a row for each")
    ids = [f"row {i}" for i in range(len(points))]
    check_points(ids, points, space)
    return Ensemble.of(ids, points, [None if np.isnan(r).all() else as_outputs(r) for r in rows])
