"""From audited candidates to every one's evidence and posterior, with as few fits as will do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from ..evidence.checks.audit import AuditedModel
from .fitter import Fitter, Options, child_seed
from .mixing.posteriors import Fitted, Posterior
from .mixing.scores import Scores
from .reuse.anchors import Group, Reuse

MOST_CANDIDATES = 10_000
_MOST_BY_QUADRATURE = 32
_REFINEMENTS = 2
_NEGLIGIBLE_ERROR = 0.002  # a Bayes factor known to 0.2% is not worth more draws
_SHARE_WORTH_REFINING = 0.15


def check_count(count: int) -> None:
    if count > MOST_CANDIDATES:
        raise ValueError(
            f"There are {count:,} candidates; the limit is {MOST_CANDIDATES:,}. Use a coarser "
            "grid, or maximize_evidence."
        )


def worth_pooling(reuse: bool | None, options: Options, target: AuditedModel, count: int) -> bool:
    """Whether to look for reuse among so many candidates like this one."""
    if options.method == "laplace" or target.density.size == 0 or count < 2:
        return False
    if reuse is not None:
        return reuse
    is_exact_and_quick = target.density.size <= 2 and count <= _MOST_BY_QUADRATURE
    return options.method == "auto" and not is_exact_and_quick


class Engine:
    """Fits or serves every candidate when it is made.

    Parameters
    ----------
    groups
        Candidates that can use each other's draws.
    twins
        Sets of candidates known to have exactly the same evidence.
    """

    def __init__(
        self,
        fitter: Fitter,
        groups: Sequence[Group],
        twins: Sequence[Sequence[int]],
        seed: np.random.SeedSequence,
    ) -> None:
        self._fitter, self._twins = fitter, twins
        self._pools = [Reuse(g, fitter, child_seed(seed, n)) for n, g in enumerate(groups)]
        grouped = {k for group in groups for k in group.priors}
        alone = [k for k in range(len(fitter.names)) if k not in grouped]
        while wanted := [*alone, *(k for pool in self._pools for k in pool.wanted())]:
            fitter.fit(wanted)
            alone = []
            self._take_in()
        self._score()

    def settle(self, weights: np.ndarray) -> None:
        """Draw more for the fits whose errors could change the choice, and for no others."""
        for round_ in range(_REFINEMENTS):
            best, wanted = self.scores.best(weights), set()
            for k, (gap, error) in self.scores.rivals(weights).items():
                # Halving the error again cannot settle a gap that is still inside it.
                if error > _NEGLIGIBLE_ERROR and (round_ == 0 or gap > error):
                    parts = (self.scores.loadings[[best]] - self.scores.loadings[[k]]).power(2)
                    by_fit = np.bincount(self._owners, parts.toarray()[0]) / error**2
                    enough = min(_SHARE_WORTH_REFINING, by_fit.max())
                    wanted.update(np.flatnonzero(by_fit >= enough).tolist())
            fits = self._fitter.evidence
            wanted = wanted.intersection(fits) - self._fitter.spent
            if not wanted:
                return
            self._fitter.refine({k: fits[k].se / 2 for k in sorted(wanted)})
            self._take_in()
            self._score()

    def posteriors(self) -> tuple[Posterior, ...]:
        values, errors = self.scores.values, self.scores.se
        found: dict[int, Posterior] = {
            k: Fitted(replace(fit, value=float(values[k]), se=float(errors[k])))
            for k, fit in self._fitter.evidence.items()
        }
        for pool in self._pools:
            if pool.served:
                found |= pool.posteriors(values, errors)
        return tuple(found[k] for k in range(len(values)))

    def _take_in(self) -> None:
        for pool in self._pools:
            pool.take_in()

    def _score(self) -> None:
        """Collect the values and loadings; ``_owners`` has the fit behind each column."""
        values, blocks, owners = {}, [], []
        for pool in (pool for pool in self._pools if pool.served):
            members, rows = [*pool.anchors, *pool.served], []
            for k in members:
                values[k], loadings, _ = pool.weigh(k)
                rows.append(loadings)
            constants = [pool.group.priors[k].log_constant_se for k in members]
            constants[: len(pool.anchors)] = [0] * len(pool.anchors)  # already in their own errors
            blocks.append(
                sparse.hstack([np.array(rows), sparse.diags_array(constants, dtype=float)])
            )
            owners += [*pool.pool.owners, *members]
        alone = {k: fit for k, fit in self._fitter.evidence.items() if k not in values}
        values |= {k: fit.value for k, fit in alone.items()}
        if alone:
            blocks.append(sparse.diags_array([fit.se for fit in alone.values()], dtype=float))
        self._owners = np.array([*owners, *alone])

        order = np.argsort(list(values))
        scores = Scores(np.array(list(values.values())), sparse.block_diag(blocks, format="csr"))
        for twins in self._twins:
            order[twins] = order[twins][np.argmin(scores.se[order[twins]])]
        self.scores = Scores(scores.values[order], scores.loadings[order])
