"""What the PDFs say, and in which order."""

from collections.abc import Iterator, Mapping, Sequence

from matplotlib.figure import Figure

from calibkit.report import figures, summary
from calibkit.report.blocks import Block, Heading, Paragraph, Picture, bullets
from calibkit.report.comparison import comparison_summary
from calibkit.report.figures.chains import MAX_CHAINS, MAX_TRACES
from calibkit.report.figures.maps import is_mapped
from calibkit.report.figures.parameters import MAX_CORNER, MAX_MARGINALS
from calibkit.report.figures.predictions import MAX_SERIES
from calibkit.report.figures.skill import site_parameters
from calibkit.report.phrases import counted, number, percent, sentence
from calibkit.results import Calibration, ScreenSummary

MAX_PLOTTED_SERIES = 3 * MAX_SERIES
MAX_MAPS = 2
RANKS = (
    "A flat histogram is right; a U means intervals that are too narrow, a dome too wide, and a "
    "slope a bias. The word above each comes from a test of flatness, in which correlated "
    "observations count as fewer (eff. n)."
)


def report_blocks(
    calibration: Calibration, extra_figures: Sequence[tuple[str, Figure]]
) -> list[Block]:
    return [
        *summary.verdict_blocks(calibration),
        summary.skill_paragraph(calibration),
        *_section("Parameters", _parameters(calibration)),
        *_section("Predictions", _predictions(calibration)),
        *_section("Sites and variables compared", _sites(calibration)),
        *_section("Figures of this study", (Picture(*pair) for pair in extra_figures)),
        *_section("Simulator runs and the surrogate", _runs(calibration)),
        *_section("Sampling", _sampling(calibration)),
        *_section("Methods", _methods(calibration)),
    ]


def comparison_blocks(calibrations: Mapping[str, Calibration]) -> list[Block]:
    blocks = comparison_summary(calibrations)
    first = next(iter(calibrations.values()))
    models = [
        f"{name}: {'; '.join(dict.fromkeys(c.error_models))}" for name, c in calibrations.items()
    ]
    return [
        *([Paragraph(first.title)] if first.title else []),
        *blocks,
        Picture(f"Rank histograms. {RANKS}", figures.compared_ranks_figure(calibrations)),
        Picture(
            "The model's parameters under each error model: medians and 90% intervals.",
            figures.compared_parameters_figure(calibrations),
        ),
        *bullets("The error models", models),
        Paragraph(_provenance(first)),
    ]


def _section(title: str, content: Iterator[Block]) -> list[Block]:
    blocks = list(content)
    return [Heading(title), *blocks] if blocks else []


def _only(count: int, limit: int, which: str) -> str:
    return f" Shown are the {limit} {which}, of {count}." if count > limit else ""


def _parameters(calibration: Calibration) -> Iterator[Block]:
    count = len(calibration.parameters.names)
    yield from summary.constraint_blocks(calibration)
    yield summary.parameter_table(calibration)
    if count > MAX_MARGINALS:
        caption = "Each parameter within its prior: the shorter the bar, the more the data say."
        yield Picture(caption, figures.interval_figure(calibration))
    caption = "Prior and posterior densities. A prior far wider than the posterior is cut off."
    caption += _only(count, MAX_MARGINALS, "best constrained")
    yield Picture(caption, figures.marginal_figure(calibration))
    if count > 1:
        caption = "The joint posterior. The dark and light regions hold 50% and 90% of the draws."
        caption += _only(count, MAX_CORNER, "most correlated parameters, the model's first")
        yield Picture(caption, figures.corner_figure(calibration))


def _predictions(calibration: Calibration) -> Iterator[Block]:
    yield summary.score_table(calibration)
    count = len(calibration.series)
    plotted = range(min(count, MAX_PLOTTED_SERIES))
    for start in plotted[::MAX_SERIES]:
        yield Picture(
            "The calibrated model over the observations. The inner band is the uncertainty of the "
            "parameters; the outer adds the error model, and should hold 90% of the observations. "
            "The default run may leave the scale."
            + _only(count, MAX_PLOTTED_SERIES, "first series"),
            figures.predictive_figure(calibration, plotted[start : start + MAX_SERIES]),
        )
    for i in [i for i, one in enumerate(calibration.series) if is_mapped(one)][:MAX_MAPS]:
        caption = "The observations and what the calibrated model gets wrong, by place."
        yield Picture(caption, figures.map_figure(calibration, i))
    caption = f"Where the observations rank among their replicates. {RANKS}"
    yield Picture(caption, figures.rank_figure(calibration))


def _sites(calibration: Calibration) -> Iterator[Block]:
    if len(calibration.series) > 1:
        caption = "Predictive skill of each series, on its held-out values if it has any."
        yield Picture(caption, figures.series_skill_figure(calibration))
    if site_parameters(calibration):
        caption = (
            "Parameters that differ by site: medians and 90% intervals. Intervals that lie apart "
            "mean that a value does not carry over from one site to another."
        )
        yield Picture(caption, figures.site_figure(calibration))


def _runs(calibration: Calibration) -> Iterator[Block]:
    if calibration.screen:
        yield Picture(_screen_caption(calibration.screen), figures.screen_figure(calibration))
    if check := calibration.surrogate_check:
        yield Picture(
            f"The surrogate against {counted(len(check.runs), 'run')}, each "
            f"predicted without itself. Its error is {percent(check.relative_error)} of the "
            f"outputs' spread, and its 95% intervals hold {percent(check.coverage)} of the values. "
            "What matters is the log-likelihood near the posterior, where the error is "
            f"{number(check.log_likelihood_error)}; it should be well below 1, the dashed line.",
            figures.surrogate_figure(calibration),
        )
    if len(calibration.rounds) > 1:
        yield Picture(
            f"Refinement, in {counted(len(calibration.rounds), 'round')}: new runs go where the "
            "posterior is, until its estimated distance from the simulator's own posterior is "
            "below the tolerance, the dashed line.",
            figures.refinement_figure(calibration),
        )
    if calibration.sensitivity and calibration.parameters.n_model > 1:
        caption = (
            "Sobol indices: each parameter's effect alone, and in total with its interactions. "
            "They come from the surrogate, so they are rough if few runs span the prior."
        )
        yield Picture(caption, figures.sensitivity_figure(calibration))
    yield from bullets("Faults", calibration.faults)


def _screen_caption(screen: ScreenSummary) -> str:
    text = (
        f"The screen keeps {screen.kept.sum():,} of {counted(len(screen.kept), 'run')} by their "
        f"RMSE, and removes an estimated {percent(screen.mass_removed)} of the posterior."
    )
    if screen.quantile > screen.quantile_asked:
        text += (
            f" It was widened from the best {percent(screen.quantile_asked)} of the runs, which "
            f"would have removed {percent(screen.mass_removed_asked)}."
        )
    return text


def _sampling(calibration: Calibration) -> Iterator[Block]:
    draws = calibration.draws
    if draws.method == "vgopt":  # independent draws, not chains
        return
    n_chains, n_draws, count = draws.values.shape
    caption = (
        f"Traces after warm-up: {counted(n_chains, 'chain')} of {counted(n_draws, 'draw')}, from "
        f"{counted(draws.n_evaluations, 'evaluation')} of the likelihood. The chains should "
        "overlap and show no trend."
    )
    if n_chains > MAX_CHAINS:
        caption += f" Each panel has {MAX_CHAINS} chains, with the lowest and the highest."
    caption += _only(count, MAX_TRACES, "parameters with the highest R-hat")
    yield Picture(caption, figures.trace_figure(calibration))


def _methods(calibration: Calibration) -> Iterator[Block]:
    yield Paragraph(calibration.methods)
    observations = [
        " ".join(
            [
                f"{summary.series_title(one)}: {counted(len(one.values), 'value')}.",
                sentence(f"Error model: {model}"),
                *([sentence(f"Notes: {'; '.join(one.notes)}")] if one.notes else []),
            ]
        )
        for one, model in zip(calibration.series, calibration.error_models, strict=True)
    ]
    yield from bullets("Observations", observations)
    yield from bullets("Checks that passed", [sentence(one) for one in calibration.verdict.passed])
    yield Paragraph(_provenance(calibration))


def _provenance(calibration: Calibration) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in calibration.versions.items())
    return f"Seed {calibration.seed}. Software: {versions}."
