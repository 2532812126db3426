"""Which of a model's outputs each series of observations is compared with."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from calibkit.errors import InputError
from calibkit.observations.conversion import GRID
from calibkit.observations.names import listed, locate, matching_names
from calibkit.observations.observed import Observed
from calibkit.series import Output, Outputs

Picker = Callable[[Outputs], Output]


def choose_variables(observed: Sequence[Observed], example: Outputs) -> list[Picker]:
    lone = next(iter(example.values())) if len(example) == 1 else None
    plain = lone is not None and lone.time is None and lone.labels is None
    if len(observed) > 1 and plain and example.keys() <= {"", GRID}:
        return _consecutive(observed, example)
    chosen = [_variable(one, example, observed) for one in observed]
    return [partial(_one, name) if name is not None else _scalars for name in chosen]


def _variable(observed: Observed, example: Outputs, everyone: Sequence[Observed]) -> str | None:
    """The output's name; None where each of the observations' labels names an output."""
    names = list(example)
    for wanted in _candidates(observed, everyone):
        if matching_names(names, wanted):
            return names[locate(names, wanted, "output")]
    if not observed.settings.output:
        site = observed.settings.site
        at_site = [name for name in names if matching_names([name.partition("/")[0]], site)]
        columns = {one.settings.column for one in everyone if one.settings.site == site}
        if site and len(at_site) == len(columns) == 1:
            return at_site[0]
        if len(names) == 1 and _shares_lone_output(everyone, example[names[0]]):
            return names[0]
        if len(everyone) == 1 and all(len(output.values) == 1 for output in example.values()):
            return None
    raise InputError(
        f"observations {observed.name!r}: set `output` to the model's variable to compare with; "
        + (f"it gives {listed(names)}" if names != [""] else "have it return a dict of them")
    )


def _candidates(observed: Observed, everyone: Sequence[Observed]) -> list[str]:
    """Names that the output may have, the most particular first."""
    site, column = observed.settings.site, observed.settings.column
    if output := observed.settings.output:
        return [f"{site}/{output}", output]
    names = [f"{site}/{observed.name}", f"{site}/{column}", observed.name]
    # A variable's bare name will not do where other sites have the same variable.
    sites = {one.settings.site for one in everyone if one.settings.column == column}
    return [*names, column] if len(sites) == 1 else names


def _shares_lone_output(everyone: Sequence[Observed], output: Output) -> bool:
    """One output serves several series if labels tell them apart, or they are one variable."""
    kinds = {(one.settings.site, one.settings.column) for one in everyone}
    return len(kinds) == 1 or all(output.labels and one.data.labels for one in everyone)


def _one(name: str, outputs: Outputs) -> Output:
    if name not in outputs:
        raise InputError(f"this run gave {listed(outputs)}, but the first gave {name!r}")
    return outputs[name]


def _scalars(outputs: Outputs) -> Output:
    values = np.concatenate([output.values for output in outputs.values()])
    if len(values) != len(outputs):
        raise InputError("this run gave arrays, but the first gave one number for each name")
    return Output(values, labels=tuple(outputs))


def _consecutive(observed: Sequence[Observed], example: Outputs) -> list[Picker]:
    """One flat array holds the series one after another."""
    ends = np.cumsum([len(one.data.values) for one in observed]).tolist()
    if GRID in example or len(example[""].values) != ends[-1]:
        raise InputError(
            f"with several series the model must return a dict with the keys "
            f"{listed(one.name for one in observed)}, or one flat array of their {ends[-1]:,} "
            "values, series after series"
        )
    return [
        partial(_part, start, end, ends[-1]) for start, end in zip([0, *ends], ends, strict=False)
    ]


def _part(start: int, end: int, total: int, outputs: Outputs) -> Output:
    values = _one("", outputs).values
    if len(values) != total:
        raise InputError(f"this run gave {len(values):,} values, but the first gave {total:,}")
    return Output(values[start:end])
