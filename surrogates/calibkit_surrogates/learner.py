"""What a family of surrogates provides. Selection and validation are written against this."""

from typing import Any, ClassVar, Protocol, Self

from calibkit_surrogates.arrays import Floats


class Regressor(Protocol):
    """Columns z (n, q) as a function of the inputs. Variances hold up to a common factor."""

    def mean(self, x: Floats) -> Floats:
        """(len(x), q)"""

    def variance(self, x: Floats) -> Floats:
        """Variance of the error in predicting a new run, (len(x),)."""

    def leave_one_out(self) -> tuple[Floats, Floats]:
        """Each run minus its prediction from the others (n, q), and its variance (n,)."""


class Learner(Protocol):
    """A frozen dataclass of hyperparameters: a kernel, or a sparse set of polynomials."""

    kind: ClassVar[str]

    def learn(self, x: Floats, z: Floats) -> Self:
        """The hyperparameters that suit these runs, which are in random order."""

    def condition(self, x: Floats, z: Floats) -> Regressor: ...

    def describe(self) -> str: ...

    def to_tree(self) -> dict[str, Any]: ...

    @classmethod
    def from_tree(cls, tree: dict[str, Any]) -> Self: ...
