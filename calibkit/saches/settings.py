"""The options of `sample`, which are also the [sampler] table of a study file."""

from typing import Literal, Self

from pydantic import Field, model_validator

from calibkit.settings import Section

STOPPING = {"target_ess", "max_evaluations"}
"""The options that may change between a checkpoint and its continuation."""
_CLASSIC_ONLY = ("dream", "communicate", "respawn", "warmup_steps", "n_steps", "keep_warmup")


class SamplerSettings(Section):
    method: Literal["auto", "classic"] = Field(
        "auto", description="Tempering with a learned mixture, or DREAM then Adaptive Metropolis."
    )
    target_ess: int = Field(1000, ge=1, description="Effective draws wanted for every parameter.")
    max_evaluations: int | None = Field(
        None, ge=50, description="Stop, unconverged, before this many log-likelihoods are passed."
    )
    n_chains: int | None = Field(None, ge=1, description="Chains in the result.")
    n_walkers: int | None = Field(
        None, ge=1, description="The least number of points in flight; twice your workers is ample."
    )
    n_search: int | None = Field(
        None, ge=1, description="Draws from the prior in which to look for narrow modes."
    )
    batch_size: int = Field(512, ge=1, description="The most points in one vectorised call.")

    dream: bool = Field(True, description="Classic: begin with the DREAM phase.")
    communicate: bool = Field(True, description="Classic: pool what the chains learn.")
    respawn: bool = Field(True, description="Classic: replace aberrant chains during warm-up.")
    warmup_steps: int | None = Field(None, ge=1, description="Classic: a fixed length of warm-up.")
    n_steps: int | None = Field(None, ge=8, description="Classic: a fixed number of draws a chain.")
    keep_warmup: bool = Field(False, description="Classic: return the warm-up draws too.")

    def budget(self, n_parameters: int) -> int:
        """`max_evaluations`, or a limit that only a run that will never converge should reach."""
        return self.max_evaluations or max(3_000_000, 50 * n_parameters * self.target_ess)

    @model_validator(mode="after")
    def _options_suit_the_method(self) -> Self:
        for name in _CLASSIC_ONLY if self.method != "classic" else ():
            if getattr(self, name) != SamplerSettings.model_fields[name].default:
                raise ValueError(f'{name} applies only with method = "classic"')
        if self.method == "classic" and self.n_walkers:
            raise ValueError('with method = "classic" each walker is a chain; set n_chains')
        if self.max_evaluations and self.max_evaluations < 12 * (self.n_chains or 1):
            raise ValueError("max_evaluations must be at least 12 times n_chains")
        return self
