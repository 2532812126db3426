"""Sample a posterior in this process."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike
from pydantic import ValidationError

from calibkit.arrays import Floats
from calibkit.draws import Draws
from calibkit.errors import InputError
from calibkit.parameters import ParameterSpace, SpaceLike
from calibkit.saches.evaluation import evaluate
from calibkit.saches.sampler import Sampler
from calibkit.saches.settings import SamplerSettings
from calibkit.seeds import resolve_seed

__all__ = ["evaluate", "read_options", "sample"]


def sample(
    log_likelihood: Callable[[Floats], Any],
    space: SpaceLike,
    *,
    vectorized: bool = False,
    start: ArrayLike | None = None,
    filter: Callable[[Floats], Floats] | None = None,
    seed: int | None = None,
    **options: Any,
) -> Draws:
    """Draw from the posterior, prior × likelihood, until the draws are worth `target_ess`.

    Parameters
    ----------
    log_likelihood
        Of one point (d,) in physical units, or of points (n, d) if `vectorized`. It is never
        called outside the prior. -inf rejects a point; so do NaN and +inf, which are counted.
    space
        The parameters and their priors.
    start
        Points (n, d). The classic method starts its chains there. The default method adds them
        to its first draws from the prior, which helps where most of the prior is impossible.
    filter
        A cheap, vectorised approximation of `log_likelihood`. It does the warm-up and screens
        the proposals; the posterior is still exactly that of `log_likelihood`.
    **options
        The fields of `SamplerSettings`: `target_ess`, `method`, `max_evaluations`, `n_chains`, ...

    Returns
    -------
    Draws
        Check `converged`; `reasons` says why not.
    """
    space, settings = ParameterSpace.of(space), read_options(options)
    sampler = Sampler(
        space, settings, resolve_seed(seed), vectorized=vectorized, start=start, filter=filter
    )
    sampler.run(log_likelihood)
    return sampler.result()


def read_options(options: dict[str, Any]) -> SamplerSettings:
    """Keyword options as settings, or an error that names the option."""
    try:
        return SamplerSettings(**options)
    except ValidationError as error:
        first = error.errors()[0]
        message = first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            message = f"no such option; choose from {', '.join(SamplerSettings.model_fields)}"
        raise InputError(": ".join([*map(str, first["loc"]), message])) from None
