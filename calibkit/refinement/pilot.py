"""A pilot sample of a surrogate's posterior: rough at first, and converged if that matters."""

from calibkit.arrays import Floats
from calibkit.parameters import ParameterSpace
from calibkit.posterior import LogLikelihood
from calibkit.saches.sampler import Sampler
from calibkit.saches.settings import SamplerSettings
from calibkit.saches.state import State
from calibkit.seeds import stream

_ESS = 400
_ROUGH_DRAWS = 2000


def pilot_settings(space: ParameterSpace) -> SamplerSettings:
    return SamplerSettings(target_ess=_ESS, max_evaluations=30_000 + 8_000 * len(space))


class Pilot:
    def __init__(self, likelihood: LogLikelihood, start: Floats, seed: int) -> None:
        self._likelihood, self._seed = likelihood, seed
        self._space = likelihood.problem.joint_space
        settings = pilot_settings(self._space)
        self._sampler = Sampler(
            self._space, settings, seed, vectorized=True, start=start, hasty=True
        )

    def rough(self) -> Floats:
        """Points of the warm-up, as soon as it has reached the posterior."""
        self._sampler.run(self._likelihood, until=_has_arrived)
        if self._sampler.done:
            return self.converged()
        memory = self._sampler.state.memory
        assert memory is not None and memory.cloud is not None
        rows = memory.cloud.resample(_ROUGH_DRAWS, stream(self._seed, "rough"))
        return self._space.from_scaled(memory.cloud.x[rows])

    def converged(self) -> Floats:
        self._sampler.run(self._likelihood)
        return self._sampler.result().pooled


def _has_arrived(state: State) -> bool:
    return state.beta == 1 and state.memory is not None
