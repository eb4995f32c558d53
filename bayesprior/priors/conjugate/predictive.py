"""The distribution of a new study's outcome. Importing this file loads PreliZ."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.preliz_import import load_preliz
from ...core.settings import generator
from .families import Family
from .integrals import count_quantile, quantile

if TYPE_CHECKING:
    import preliz
else:
    preliz = load_preliz()


class Mixture(preliz.Mixture):  # PreliZ tells its distributions apart by their classes' names
    """PreliZ's mixture, but with whole quantiles for counts, and draws in random order."""

    def __init__(
        self, family: Family, weights: np.ndarray, a: np.ndarray, b: np.ndarray, size: float
    ) -> None:
        components = [family.predictive(*pair, size) for pair in zip(a, b, strict=True)]
        super().__init__([getattr(preliz, name)(**values) for name, values in components], weights)
        self._family, self._a, self._b, self._size = family, a, b, size

    def _outcomes(self, chosen: Any = slice(None)) -> Any:
        return self._family.outcomes(self._a[chosen], self._b[chosen], self._size)

    def cdf(self, x: Any) -> Any:
        return self._outcomes().cdf(np.asarray(x)[..., None]) @ self.weights

    def ppf(self, q: Any) -> Any:
        find, outcomes = count_quantile if self.kind == "discrete" else quantile, self._outcomes()
        found = [find(self.weights, outcomes, p) if 0 <= p <= 1 else np.nan for p in np.ravel(q)]
        return np.reshape(found, np.shape(q))[()]

    def var(self) -> float:
        outcomes = self._outcomes()
        return float(self.weights @ (outcomes.var() + (outcomes.mean() - self.mean()) ** 2))

    def rvs(self, size: Any = None, random_state: Any = None) -> Any:
        rng = generator(random_state)
        chosen = rng.choice(len(self.weights), size, p=self.weights)
        return self._outcomes(chosen).rvs(size, random_state=rng)
