"""A stream's flow as it recedes after a storm. Put your own model here."""

import numpy as np

DAYS = np.arange(30)


def simulate(parameters: dict[str, float]) -> np.ndarray:
    """One value for each row of observations.csv, in the same order."""
    return parameters["base"] + parameters["peak"] * np.exp(-DAYS / parameters["recession"])
