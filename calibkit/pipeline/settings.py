"""How to calibrate: the optional tables of a study file, which the library takes too."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from calibkit.design import METHODS
from calibkit.errors import InputError
from calibkit.execution.settings import ExecutionSettings
from calibkit.saches.settings import SamplerSettings
from calibkit.settings import Section
from calibkit.surrogate_settings import SurrogateSettings


class DesignSettings(Section):
    runs: int | None = Field(None, gt=0, le=100_000)
    method: str = Field("sobol", pattern=rf"^({'|'.join(METHODS)}|chaospy\.\w+)$")


class ScreenSettings(Section):
    quantile: float = Field(0.7, gt=0, le=1)
    widen: bool = True


class RefinementSettings(Section):
    enabled: bool = True
    batch_size: PositiveInt | None = None
    max_runs: PositiveInt | None = None
    tolerance: PositiveFloat | None = None


class StudySamplerSettings(SamplerSettings):
    method: Literal["auto", "classic", "vgopt"] = "auto"  # type: ignore[assignment]
    exact: bool = False

    def options(self) -> dict[str, Any]:
        """The keyword arguments of `sample`."""
        return self.model_dump(exclude={"exact"}, exclude_unset=True)


class PredictiveSettings(Section):
    runs: NonNegativeInt = 0


class Method(Section):
    """Every choice but the parameters, the model and the observations."""

    title: str = ""
    seed: NonNegativeInt | None = None
    design: DesignSettings = DesignSettings()
    screen: ScreenSettings = ScreenSettings()
    surrogate: SurrogateSettings = SurrogateSettings()
    refinement: RefinementSettings = RefinementSettings()
    sampler: StudySamplerSettings = StudySamplerSettings()
    predictive: PredictiveSettings = PredictiveSettings()
    execution: ExecutionSettings = ExecutionSettings()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.sampler.exact and (self.raw or self.sampler.method == "vgopt"):
            raise ValueError(
                "sampler.exact filters MCMC proposals with a surrogate; remove it, or remove "
                'kind = "none" and method = "vgopt"'
            )
        runs, budget = self.design.runs, self.refinement.max_runs
        if runs and budget and runs > budget:
            raise ValueError(
                f"design.runs ({runs}) is over refinement.max_runs ({budget}), which counts the "
                "design; raise the budget"
            )
        return self

    @property
    def raw(self) -> bool:
        """Whether the simulator itself is sampled, with no surrogate."""
        return self.surrogate.kind == "none"

    @property
    def tolerance(self) -> float:
        """In exact mode a dozen more runs for the filter save hundreds of rejected proposals."""
        return self.refinement.tolerance or (0.05 if self.sampler.exact else 0.15)

    def require_no_runs(self) -> None:
        """Refuse the settings that an ensemble made elsewhere cannot serve."""
        wants_runs = {
            'surrogate.kind = "none"': self.raw,
            "sampler.exact": self.sampler.exact,
            "predictive.runs": self.predictive.runs,
        }
        for key, wanted in wants_runs.items():
            if wanted:
                raise InputError(f"{key} needs a model to run, not an ensemble; remove it")
