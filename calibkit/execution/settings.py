"""The [execution] table of a study file."""

from pydantic import Field, NonNegativeInt, PositiveInt

from calibkit.settings import Section
from calibkit.simulators.durations import Duration


class SlurmSettings(Section):
    options: tuple[str, ...] = Field(
        default=(), description='Arguments of sbatch, as "--time=3:00:00".'
    )
    setup: tuple[str, ...] = Field(default=(), description="Shell lines that start each job.")
    max_array: PositiveInt | None = Field(
        default=None, description="Default: the site's MaxArraySize."
    )
    max_queued: PositiveInt | None = Field(
        default=None, description="Runs queued or running at a time."
    )
    poll: Duration = Field(default=30.0, description="Longest wait between looks at the queue.")


class ExecutionSettings(Section):
    workers: PositiveInt = Field(default=1, description="Local processes.")
    threads: PositiveInt = Field(default=1, description="BLAS threads of each worker.")
    retries: NonNegativeInt = Field(default=0, description="Further tries of a run that failed.")
    wall_time: Duration | None = Field(default=None, description="Stop cleanly after this long.")
    lag_factor: float | None = Field(
        default=None, gt=1, description="Move a run that takes this many times the median run time."
    )
    silence: Duration = Field(
        default=60.0, description="An MPI rank that is silent this long is frozen."
    )
    checkpoint_every: Duration = Field(
        default=30.0, description="Time between the sampler's checkpoints."
    )
    slurm: SlurmSettings = SlurmSettings()
