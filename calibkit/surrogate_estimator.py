"""Surrogates as scikit-learn estimators, for its pipelines, searches and scores."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from calibkit.arrays import Floats
from calibkit.parameters import ParameterSpace
from calibkit.surrogates import fit_surrogate


class SurrogateRegressor(MultiOutputMixin, RegressorMixin, BaseEstimator):
    """`fit_surrogate` with these arguments. The result is `surrogate_`.

    Without a `space`, each input is uniform on the range of the training runs.
    """

    def __init__(
        self,
        space: ParameterSpace | None = None,
        kind: str = "auto",
        seed: int | None = None,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.space, self.kind, self.seed, self.options = space, kind, seed, options

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        space = self.space
        if space is None:
            columns = np.asarray(X, dtype=float).T
            names = getattr(X, "columns", [f"x{j}" for j in range(len(columns))])
            ranges = [(column.min(), column.max()) for column in columns]
            space = ParameterSpace(dict(zip(names, ranges, strict=True)))
        self.surrogate_ = fit_surrogate(space, X, y, self.kind, self.seed, **(self.options or {}))
        self.n_features_in_, self._output_shape = len(space), np.shape(y)[1:]
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """Shaped like the `y` that was fitted."""
        check_is_fitted(self)
        mean = self.surrogate_.predict(X).reshape(-1, *self._output_shape)
        return (mean, self.surrogate_.predict_std(X).reshape(mean.shape)) if return_std else mean
