"""The verdict and the main tables, which the PDF, the terminal and the notebook share."""

from collections.abc import Sequence

import numpy as np

from calibkit.report import constraints
from calibkit.report.blocks import Banner, Paragraph, Table, TextBlock, bullets
from calibkit.report.phrases import (
    MISSING,
    counted,
    estimate,
    listed,
    number,
    percent,
    sentence,
    with_units,
)
from calibkit.results import Calibration, Finding
from calibkit.scores import Scores, SplitScores
from calibkit.series import Series, held_out_mask

ENSEMBLES = ("posterior", "prior", "default")
MAX_SERIES_ROWS = 40
STRONG_CORRELATION = 0.8
FEW = 15
DISPERSION = {
    "consistent": "The rank histogram shows no clear fault in the spread of the predictions.",
    "undecided": "There are too few independent values to judge the spread by their ranks.",
    "under-dispersive": "The predictions are under-dispersive: their intervals are too narrow.",
    "over-dispersive": "The predictions are over-dispersive: their intervals are too wide.",
    "biased": "The predictions are biased: the observations fall mostly on one side of them.",
}


def verdict_blocks(calibration: Calibration) -> list[TextBlock]:
    verdict, held_out = calibration.verdict, held_out_mask(calibration.series)
    facts = (
        f"{counted(calibration.parameters.n_model, 'parameter')} calibrated against "
        f"{counted(int((~held_out).sum()), 'observation')}"
        + (f" ({held_out.sum():,} more held out)" if held_out.any() else "")
        + f", with {counted(calibration.n_runs, 'simulator run')}"
        + (f", of which {calibration.n_failed:,} failed." if calibration.n_failed else ".")
    )
    if not verdict.reliable:
        banner = Banner("bad", "Not reliable", f"Do not use these estimates yet. {facts}")
    elif verdict.cautions:
        headline = f"Reliable, with {counted(len(verdict.cautions), 'caution')}"
        banner = Banner("wary", headline, facts)
    else:
        banner = Banner("good", "Reliable", f"Every check passed. {facts}")
    return [
        banner,
        *bullets("Why it is not reliable", _findings(verdict.reasons)),
        *bullets("Cautions", _findings(verdict.cautions)),
    ]


def _findings(findings: Sequence[Finding]) -> list[str]:
    return [
        sentence(one.text) + (f"\nWhat to do: {sentence(one.remedy)}" if one.remedy else "")
        for one in findings
    ]


def parameter_table(calibration: Calibration, priors: bool = True) -> Table:
    table, draws = calibration.parameters, calibration.draws
    quantiles, width = (
        constraints.posterior_quantiles(calibration),
        constraints.width_left(calibration),
    )
    rows = [
        [
            with_units(name, table.units[j]) + ("" if label == name else f"\n{label}"),
            *[table.priors[j]] * priors,
            f"{table.default[j]:g}" if j < table.n_model else MISSING,
            *estimate(quantiles[:, j].tolist()),
            percent(width[j]),
            f"{draws.rhat[j]:.3f}" if np.isfinite(draws.rhat[j]) else MISSING,
            f"{draws.ess[j]:,.0f}" if np.isfinite(draws.ess[j]) else MISSING,
        ]
        for j, (name, label) in enumerate(zip(table.names, table.labels, strict=True))
    ]
    caption = (
        "The posterior. Width is that of the 90% interval as a share of the prior's. "
        "R-hat is near 1 when the chains agree; ESS is the effective number of draws."
    )
    if len(table.names) > table.n_model:
        caption += f" From {table.names[table.n_model]} on, the rows belong to the error model."
    if table.fixed:
        caption += f" Fixed: {listed([f'{n} = {v:g}' for n, v in table.fixed.items()], 30)}."
    header = ["Parameter", *["Prior"] * priors, "Default", "Median", "90% interval", "Width"]
    return Table(caption, [*header, "R-hat", "ESS"], rows, "l" + "l" * priors + "r" * 6)


def constraint_blocks(calibration: Calibration) -> list[TextBlock]:
    """Which parameters the data cannot constrain, alone or apart from one another."""
    if not calibration.draws.converged:  # chains that are still on their way look like the prior
        return []
    names, n_model = calibration.parameters.names, calibration.parameters.n_model
    sentences = []
    if loose := [names[j] for j in np.flatnonzero(constraints.unconstrained(calibration))]:
        each = "its posterior is" if len(loose) == 1 else "each one's posterior is"
        sentences.append(
            f"The data say little about {listed(loose)}: {each} about as wide as its prior."
        )
    pairs = [
        f"{names[i]} with {names[j]} ({correlation:+.2f})"
        for i, j, correlation in constraints.correlated_pairs(calibration)
        if abs(correlation) > STRONG_CORRELATION and i < n_model
    ]
    if pairs:
        sentences.append(
            f"Strongly correlated: {listed(pairs, 5)}. The data fix such a pair better than "
            "either alone, so use joint draws and not the separate intervals."
        )
    return [Paragraph(" ".join(sentences))] if sentences else []


def tested(scores: SplitScores) -> Scores:
    """The held-out scores where there are any, since they are the fairer test."""
    return scores.held_out or scores


def skill_paragraph(calibration: Calibration) -> Paragraph:
    """How well the calibrated model predicts, against the prior and the defaults."""
    posterior = tested(calibration.predictive["posterior"])
    held_out = calibration.predictive["posterior"].held_out is not None
    units = {one.units for one in calibration.series}
    text = f"On the {counted(posterior.n, 'held-out value' if held_out else 'calibration value')}, "
    if len(units) == 1:  # a mean over different units would mean nothing
        score = f"{number(posterior.crps)} {units.pop()}".strip()
        default = "priors' medians" if _defaults_are_medians(calibration) else "default parameters"
        others = [
            f"{number(tested(calibration.predictive[key]).crps)} for the {name}"
            for key, name in [("prior", "prior"), ("default", default)]
            if key in calibration.predictive
        ]
        text += f"the CRPS (lower is better) is {score}"
        text += f", against {listed(others)}. The " if others else ". The "
    else:
        text += "the "
    text += f"90% predictive intervals hold {percent(posterior.coverage)} of the observations. "
    return Paragraph(text + DISPERSION[rank_word(posterior)])


def rank_word(scores: Scores) -> str:
    """The shape of the rank histogram. A test with little power does not count as passed."""
    weak = scores.dispersion == "consistent" and scores.n_effective < FEW
    return "undecided" if weak else scores.dispersion


def _defaults_are_medians(calibration: Calibration) -> bool:
    """As they are when the study names none."""
    table = calibration.parameters
    below = (table.prior_draws < table.default).mean(axis=0)
    return np.allclose(below[: table.n_model], 0.5, atol=0.002)


def series_title(series: Series) -> str:
    return series.name if series.site in series.name else f"{series.site} {series.name}"


def periods(scores: SplitScores) -> list[tuple[str, Scores]]:
    """The calibration and the held-out scores, where each has values."""
    both = [("calibration", scores), ("held out", scores.held_out)]
    return [(name, one) for name, one in both if one and one.n]


def score_table(calibration: Calibration) -> Table:
    tests = {key: calibration.predictive[key] for key in ENSEMBLES if key in calibration.predictive}
    others = [key for key in tests if key != "posterior"]
    rows = []
    for i, series in enumerate(calibration.series[:MAX_SERIES_ROWS]):
        by_ensemble = {key: dict(periods(test.series[i])) for key, test in tests.items()}
        for period, scores in by_ensemble["posterior"].items():
            rows.append(
                [
                    f"{with_units(series_title(series), series.units)}\n{period}",
                    f"{scores.n:,}",
                    *(number(one[period].crps) for one in by_ensemble.values()),
                    *map(number, [scores.mae, scores.rmse, scores.bias]),
                    percent(scores.coverage),
                    rank_word(scores),
                ]
            )
    caption = (
        "Predictive scores, of the posterior unless named otherwise. CRPS is the continuous ranked "
        "probability score. MAE, RMSE and bias (model minus observed) are of the model's output "
        "without noise. Cover is the share of observations within the 90% predictive interval. "
        "The prior and the default parameters are given the posterior's error model."
    )
    if len(calibration.series) > MAX_SERIES_ROWS:
        caption += f" These are the first {MAX_SERIES_ROWS} of {len(calibration.series)} series."
    header = ["Values", "n", "CRPS", *(f"CRPS, {key}" for key in others)]
    header += ["MAE", "RMSE", "Bias", "Cover", "Ranks"]
    return Table(caption, header, rows, "l" + "r" * (len(header) - 2) + "l")


def summary_blocks(calibration: Calibration) -> list[TextBlock]:
    return [
        *verdict_blocks(calibration),
        parameter_table(calibration, priors=False),
        *constraint_blocks(calibration),
        skill_paragraph(calibration),
    ]
