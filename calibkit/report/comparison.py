"""Which of several error models predicts best (report §3)."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from calibkit.arrays import Floats
from calibkit.errors import InputError
from calibkit.report.blocks import Banner, Table, TextBlock, bullets
from calibkit.report.constraints import posterior_quantiles, width_left
from calibkit.report.phrases import MISSING, estimate, listed, number, percent, with_units
from calibkit.report.summary import rank_word, tested
from calibkit.results import Calibration
from calibkit.series import held_out_mask, observed_values, series_slices

CLEAR = 2.0
"""Standard errors by which a CRPS must be higher to count as worse."""
EQUAL = 0.01
"""An excess CRPS that is no reason to prefer another model."""


@dataclass(frozen=True)
class ComparisonRow:
    """One error model, scored on held-out values if there are any."""

    name: str
    preferred: bool
    reliable: bool
    held_out: bool
    crps: float
    excess: float
    """How far the CRPS is above the lowest, as a share of it; series count alike in any units."""
    excess_se: float
    coverage: float
    dispersion: str
    error_parameters: dict[str, tuple[float, ...]]
    """The 5%, 50% and 95% posterior quantiles of each of the error model's parameters."""

    @property
    def clearly_worse(self) -> bool:
        return self.excess > CLEAR * self.excess_se


def comparison_rows(calibrations: Mapping[str, Calibration]) -> list[ComparisonRow]:
    """Score calibrations of the same observations, and mark the one to prefer.

    A reliable calibration comes first, then a CRPS that is not clearly above the lowest, then
    fewer findings in the verdict, then the lower CRPS. The CRPS is blind to correlation, so where
    it is all but equal the wider posterior wins, which claims less.
    """
    _check_comparable(calibrations)
    excess = _excess_crps(calibrations)

    def standing(name: str) -> tuple[float, ...]:
        verdict, (mean, error) = calibrations[name].verdict, excess[name]
        findings = len(verdict.reasons) + len(verdict.cautions)
        worse = mean if mean > CLEAR * error else 0.0
        width = width_left(calibrations[name])[: calibrations[name].parameters.n_model].mean()
        return not verdict.reliable, worse, findings, max(mean, EQUAL), -width

    preferred, rows = min(calibrations, key=standing), []
    for name, one in calibrations.items():
        test, table, quantiles = (
            one.predictive["posterior"],
            one.parameters,
            posterior_quantiles(one),
        )
        rows.append(
            ComparisonRow(
                name=name,
                preferred=name == preferred,
                reliable=one.reliable,
                held_out=test.held_out is not None,
                crps=tested(test).crps,
                excess=excess[name][0],
                excess_se=excess[name][1],
                coverage=tested(test).coverage,
                dispersion=rank_word(tested(test)),
                error_parameters={
                    with_units(table.names[j], table.units[j]): tuple(quantiles[:, j].tolist())
                    for j in range(table.n_model, len(table.names))
                },
            )
        )
    return rows


def _check_comparable(calibrations: Mapping[str, Calibration]) -> None:
    if len(calibrations) < 2:
        raise InputError("a comparison needs at least two calibrations")
    (first, reference), *others = calibrations.items()
    for name, one in others:
        for read in (observed_values, held_out_mask):
            if not np.array_equal(read(one.series), read(reference.series)):
                raise InputError(
                    f"{name!r} and {first!r} have different observations or held-out periods, so "
                    "their scores cannot be compared; change only the error model"
                )


def _excess_crps(calibrations: Mapping[str, Calibration]) -> dict[str, tuple[float, float]]:
    """Each model's relative CRPS above the best one's, with the paired standard error."""
    from calibkit.predictive.flatness import variance_inflation

    series = next(iter(calibrations.values())).series
    held_out = bool(held_out_mask(series).any())
    pointwise = np.array([c.predictive["posterior"].pointwise_crps for c in calibrations.values()])
    parts = [
        (one, chosen, pointwise[:, span][:, chosen])
        for one, span in zip(series, series_slices(series), strict=True)
        if (chosen := one.held_out == held_out).any()
    ]
    relative: list[Floats] = [scores / (scores.mean(axis=1).min() or 1) for *_, scores in parts]
    totals = np.hstack(relative).sum(axis=1)
    best, variance = totals.argmin(), np.zeros(len(totals))
    for (one, chosen, _), scores in zip(parts, relative, strict=True):
        difference = scores - scores[best]
        inflation = variance_inflation(difference, one, chosen)
        variance += chosen.sum() * difference.var(axis=1) * inflation
    excess = np.column_stack([totals - totals[best], np.sqrt(variance)]) / totals[best]
    return {name: tuple(row) for name, row in zip(calibrations, excess.tolist(), strict=True)}


def comparison_summary(calibrations: Mapping[str, Calibration]) -> list[TextBlock]:
    rows = comparison_rows(calibrations)
    scores = Table(
        f"Scores on the {'held-out' if rows[0].held_out else 'calibration'} values. The excess is "
        "over the lowest CRPS, with its standard error. Cover is the share of observations within "
        "the 90% predictive interval. These scores take one value at a time, so they say little "
        "about whether errors are correlated.",
        ["Error model", "CRPS", "Excess", "Cover", "Ranks", "Verdict"],
        [
            [
                row.name,
                number(row.crps),
                f"{row.excess:.1%} ± {row.excess_se:.1%}" if row.excess else MISSING,
                percent(row.coverage),
                row.dispersion,
                "reliable" if row.reliable else "not reliable",
            ]
            for row in rows
        ],
        "lrrrll",
    )
    sizes = Table(
        "The size and the correlation of the error, structural and measured together.",
        ["Error model", "Parameter", "Median", "90% interval"],
        [
            [row.name, parameter, *estimate(quantiles)]
            for row in rows
            for parameter, quantiles in row.error_parameters.items()
        ],
        "llrr",
    )
    findings = [
        f"{name}: {finding.text}"
        for name, one in calibrations.items()
        for finding in one.verdict.reasons + one.verdict.cautions
    ]
    tables = [table for table in (scores, sizes) if table.rows]
    return [_recommendation(rows), *tables, *bullets("What the verdicts found", findings)]


def _recommendation(rows: list[ComparisonRow]) -> Banner:
    best = next(row for row in rows if row.preferred)
    if not best.reliable:
        return Banner("bad", "Prefer none yet", "No error model gave a reliable calibration.")
    others = [row for row in rows if row is not best]
    worse = [row.name for row in others if row.reliable and row.clearly_worse]
    tied = [row.name for row in others if row.reliable and not row.clearly_worse]
    unreliable = [row.name for row in others if not row.reliable]
    sentences = []
    if unreliable:
        sentences.append(f"The calibration is not reliable with {listed(unreliable)}.")
    if worse:
        sentences.append(f"The CRPS is clearly above the lowest with {listed(worse)}.")
    if tied:
        sentences.append(
            f"The CRPS cannot tell it from {listed(tied)}, so this is a weak preference, for "
            "fewer cautions, then the lower score, then the wider posterior."
        )
    if not best.held_out:
        sentences.append("No values were held out, so these scores flatter a flexible model.")
    clear = best.held_out and not tied
    return Banner("good" if clear else "wary", f"Prefer {best.name}", " ".join(sentences))
