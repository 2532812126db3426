"""Groups of outputs that respond to the same inputs, and so can share a kernel."""

import numpy as np

from calibkit_surrogates.trials import Fit, Group

_PROBES = 200


def group_by_sensitivity(fit: Fit, n_groups: int) -> list[Group]:
    """Split the one group of `fit` by k-means, on each output's sensitivity to each input."""
    from scipy.cluster.vq import vq

    (part,) = fit.outcome.model.parts
    x = fit.fold.x[fit.fold.train[:_PROBES]]
    base = part.regressor.mean(x)
    profiles = np.empty((len(part.columns), x.shape[1]))
    for j in range(x.shape[1]):
        moved = x.copy()
        moved[:, j] = np.roll(x[:, j], 1)
        profiles[:, j] = np.linalg.norm((part.regressor.mean(moved) - base) @ part.axes, axis=0)
    size = np.linalg.norm(profiles, axis=1) + 1e-100
    profiles /= size[:, None]

    # Each new centre starts at the output that those before serve worst.
    centres = np.average(profiles, axis=0, weights=size**2)[None]
    labels, distances = vq(profiles, centres)
    for _ in range(n_groups - 1):
        centres = np.vstack([centres, profiles[np.argmax(distances * np.sqrt(size))]])
        for _ in range(5):
            labels, distances = vq(profiles, centres)
            members = (labels == np.unique(labels)[:, None]) * size
            centres = members @ profiles / members.sum(axis=1, keepdims=True)
    return [(part.columns[labels == label], part.learner) for label in np.unique(labels)]
