"""The sampler beside emcee and nautilus, and on awkward posteriors.

Draws are judged by their true-error ESS: the number of independent draws that would miss the
exact marginal quantiles by as much. Times are CPU seconds, with warm-up and diagnostics. A peer is
run once, to an ESS of 10,000 or to its time limit, and its cost is scaled to that ESS.
"""

import argparse
import time
from dataclasses import dataclass

import numpy as np

from benchmarks.sampler_targets import AWKWARD, STANDARD
from calibkit.diagnostics import rhat_and_ess
from calibkit.sampling import sample

ESS = 10_000
FASTEST_PEERS = {
    "gauss2": "emcee",
    "rosen2": "nautilus",
    "rosen5": "nautilus",
    "bimodal10": "nautilus, no networks",
    "gauss24": "emcee",
    "gauss100": "emcee",
}


@dataclass(frozen=True)
class Outcome:
    evaluations: float
    seconds: float
    squared_error: float
    ess: float
    converged: bool = True


def calibkit_run(target, seed, **options):
    began = time.process_time()
    draws = sample(target.log_likelihood, target.space, vectorized=True, seed=seed, **options)
    seconds = time.process_time() - began
    error = target.squared_error(draws.pooled)
    return Outcome(draws.n_evaluations, seconds, error, draws.ess.min(), draws.converged)


def emcee_run(target, limit):
    """Differential moves alone, the first half discarded. Its diagnostics are not charged."""
    import emcee

    space, rng, calls = target.space, np.random.default_rng(1), []

    def log_posterior(x):
        inside = ((x > space.bounds[0]) & (x < space.bounds[1])).all(axis=1)
        calls.append(inside.sum())
        return np.where(inside, target.log_likelihood(x), -np.inf)

    d, n = len(space), max(32, 3 * len(space))
    sampler = emcee.EnsembleSampler(n, d, log_posterior, moves=emcee.moves.DEMove(), vectorize=True)
    sampler.random_state = np.random.RandomState(1).get_state()
    state, seconds, ess = space.sample(n, rng), 0.0, 0.0
    while ess < ESS and seconds < limit:
        began = time.process_time()
        state = sampler.run_mcmc(state, max(200, sampler.iteration // 5), thin_by=1 + d // 2)
        seconds += time.process_time() - began
        kept = sampler.get_chain(discard=sampler.iteration // 2)
        ess = rhat_and_ess(kept.swapaxes(0, 1))[1].min()
    return Outcome(sum(calls), seconds, target.squared_error(kept.reshape(-1, d)), ess)


def nautilus_run(target, limit, n_networks):
    import nautilus

    space, began = target.space, time.process_time()
    sampler = nautilus.Sampler(
        space.from_unit,
        target.log_likelihood,
        len(space),
        n_live=500,
        n_networks=n_networks,
        vectorized=True,
        pass_dict=False,
        seed=1,
    )
    sampler.run(n_eff=ESS, discard_exploration=True, timeout=limit)
    seconds = time.process_time() - began
    if not sampler.explored or sampler.n_eff < ESS / 10:
        return Outcome(sampler.n_like, seconds, np.nan, np.nan, converged=False)
    points, log_weights, _ = sampler.posterior()
    weights = np.exp(log_weights - log_weights.max())
    points = np.random.default_rng(1).choice(points, 20 * ESS, p=weights / weights.sum())
    return Outcome(sampler.n_like, seconds, target.squared_error(points), sampler.n_eff)


def peer_run(peer, target, limit):
    if peer == "emcee":
        return emcee_run(target, limit)
    return nautilus_run(target, limit, n_networks=int(peer == "nautilus"))


def summary(runs):
    """Converged runs, median evaluations, median seconds, and the converged runs' true ESS."""
    errors = [run.squared_error for run in runs if run.converged]
    return (
        f"{len(errors)} of {len(runs)}",
        f"{np.median([run.evaluations for run in runs]):,.0f}",
        f"{np.median([run.seconds for run in runs]):.3f}",
        f"{1 / np.mean(errors):,.0f}" if errors else "-",
    )


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def header(title, *cells):
    print(f"\n### {title}\n")
    row("Target", *cells)
    row(*["---"] * (1 + len(cells)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--peer-seconds", type=float, default=45, help="0 leaves the peers out")
    parser.add_argument("--all-peers", action="store_true", help="not only the fastest correct one")
    options = parser.parse_args()
    seeds = range(options.seeds)
    columns = ("Converged", "Evaluations", "CPU s", "True-error ESS")

    header(f"target_ess = {ESS:,}", *columns)
    seconds = {}
    for name, target in STANDARD.items():
        runs = [calibkit_run(target, seed, target_ess=ESS) for seed in seeds]
        seconds[name] = np.median([run.seconds for run in runs])
        row(name, *summary(runs))

    header("Peers", "Peer", "Evaluations", "CPU s", "True-error ESS", "CPU over calibkit's")
    for name, target in STANDARD.items() if options.peer_seconds else ():
        for peer in (
            sorted(set(FASTEST_PEERS.values())) if options.all_peers else [FASTEST_PEERS[name]]
        ):
            run = peer_run(peer, target, options.peer_seconds)
            scale, mark = (ESS / run.ess, "") if run.converged else (1, "> ")
            row(
                name,
                peer,
                f"{mark}{scale * run.evaluations:,.0f}",
                f"{mark}{scale * run.seconds:.1f}",
                f"{scale / run.squared_error:,.0f}" if run.converged else "unfinished",
                f"{mark}{scale * run.seconds / seconds[name]:.0f}×",
            )

    header("Default settings (target_ess = 1,000)", *columns)
    for name, target in (STANDARD | AWKWARD).items():
        row(name, *summary([calibkit_run(target, seed) for seed in seeds]))

    header("Exact mode, with a filter that errs by 0.07", *columns, "ESS per evaluation")
    for name in ("gauss2", "rosen2", "rosen5", "bent9"):
        target = (STANDARD | AWKWARD)[name]

        def close(x, target=target):
            return target.log_likelihood(x) + 0.1 * np.sin(300 * x.sum(axis=1))

        runs = [calibkit_run(target, seed, filter=close) for seed in seeds]
        row(name, *summary(runs), f"{np.median([run.ess / run.evaluations for run in runs]):.2f}")


if __name__ == "__main__":
    main()
