"""Which candidates of a group get a fit, and which can be served by the others' draws."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import xarray as xr

from ..errors import EvidenceError
from ..evidence.result import Evidence
from .fitter import Fitter, child_seed
from .pool import BATCHES, Anchor, Pool, Weighed
from .posteriors import Reused, diverging, flat, relabelled
from .prior_terms import PriorTerms, Values

# A candidate is served if no draw carries more than this share, wherever it might fall, ...
LARGEST_SHARE = 0.02
# ... its weights are worth this many draws, ...
LEAST_EFFECTIVE_SIZE = 800
# ... and pooling adds no more than this part of the tolerance to the anchors' own error.
_POOLING_ERROR = 0.3

_LEAST_DRAWS = 400
_DRAWS_AN_ANCHOR = 4000
_MOST_ANCHORS = 64
_MOST_SHARES = 250_000_000
_MOST_RANKED = 24
_CONTRADICTION = 5  # standard errors


@dataclass(frozen=True)
class Group:
    """Candidates, by position, whose posteriors differ by the ratio of these priors.

    ``constants`` has each one's swept pm.Data, ``own_names`` the variables that depend on those,
    and ``own`` each one's function that recomputes them. ``private_data`` is not shared by all.
    """

    priors: Mapping[int, PriorTerms]
    constants: Mapping[int, Mapping[str, float]] = field(default_factory=dict)
    own_names: tuple[str, ...] = ()
    own: Mapping[int, Callable[[Values], Values]] = field(default_factory=dict)
    private_data: Sequence[str] = ()


def anchor_of(prior: PriorTerms, evidence: Evidence, names: Sequence[str], most: int) -> Anchor:
    """A fit as an anchor, with its draws of the named variables thinned to at most so many."""
    variables = evidence.idata["posterior"].variables
    values = {name: _thinned(variables[name].values, most) for name in names}
    return Anchor(prior, prior.to_common(values), evidence.value, evidence.se)


def check_agreement(pool: Pool, names: Sequence[object], tolerance: float) -> None:
    """Raise if one anchor's draws contradict another's evidence."""
    excess = np.abs(pool.misses) / np.maximum(_CONTRADICTION * pool.miss_se, tolerance)
    if excess.max() > 1:
        worst = int(excess.argmax())
        raise EvidenceError(
            f"The fit of candidate {names[worst]!r} disagrees with the draws of "
            f"{[name for name in names if name != names[worst]]} by {abs(pool.misses[worst]):.2f} "
            "in log evidence, so one of them missed part of its posterior. Try method='smc'."
        )


def _thinned(values: np.ndarray, most: int) -> np.ndarray:
    total = values.shape[0] * values.shape[1]
    count = min(total, most) // BATCHES * BATCHES
    return flat(values)[np.arange(count) * total // max(count, 1)]


class Reuse:
    """The state of one group, from its first fit to its last."""

    def __init__(self, group: Group, fitter: Fitter, seed: np.random.SeedSequence) -> None:
        self.group, self._fitter, self._seed = group, fitter, seed
        self._pending = list(group.priors)
        self.served: list[int] = []
        self.anchors: dict[int, Anchor] = {}
        self._fits: dict[int, Evidence] = {}
        self._shortfall: dict[int, float] = {}
        # A small group can afford all the draws that refining gives it.
        self._most = max(_DRAWS_AN_ANCHOR, 1000 * _DRAWS_AN_ANCHOR // len(group.priors))
        self._read = sorted({name for prior in group.priors.values() for name in prior.holders})

    def wanted(self) -> list[int]:
        """The candidates to fit next: the worst served, and more at once as the pool grows."""
        if self._is_full or not self._pending:
            return list(self._pending)
        worst = max(self._shortfall, key=self._shortfall.__getitem__, default=self._pending[0])
        extra = min(len(self.anchors) // 2, len(self._pending)) - 1
        spread = np.linspace(0, len(self._pending) - 1, max(extra, 0) + 2)[1:-1]
        return list(dict.fromkeys([worst, *(self._pending[round(at)] for at in spread)]))

    def take_in(self) -> None:
        """Pool the new or refined fits, and see whom they serve."""
        fits = self._fitter.evidence
        new = [k for k in self._pending if k in fits and not self._is_full]
        new += [k for k in self.anchors if fits[k] is not self._fits[k]]
        self._pending = [k for k in self._pending if k not in fits]
        self._shortfall = {}
        for k in new:
            anchor = anchor_of(self.group.priors[k], fits[k], self._read, self._most)
            # Draws that have rounded onto the edge of their support have lost their density.
            if len(anchor.log_prior) and np.isfinite(anchor.log_prior).all():
                self.anchors[k], self._fits[k] = anchor, fits[k]
        if not self.anchors:
            return
        self.pool = Pool(self.anchors)
        names = [self._fitter.names[k] for k in self.anchors]
        check_agreement(self.pool, names, self._fitter.options.tolerance)
        self._serve()

    def _serve(self) -> None:
        unserved = [k for k in self._pending if not self._is_served(k)]
        self.served += sorted(set(self._pending) - set(unserved))
        self._fitter.advance(len(self._pending) - len(unserved), "reusing draws")
        self._pending = unserved
        places = np.linspace(0, len(unserved) - 1, min(len(unserved), _MOST_RANKED))
        for k in (unserved[round(at)] for at in places):
            weighed = self.pool.weigh(self.group.priors[k])
            self._shortfall[k] = np.inf if weighed is None else self._unseen_share(k, weighed)

    def _is_served(self, k: int) -> bool:
        weighed = self.pool.weigh(self.group.priors[k])
        tolerance = self._fitter.options.tolerance
        inherited = max(anchor.se for anchor in self.anchors.values())
        return (
            weighed is not None
            and weighed.shares.max() <= LARGEST_SHARE
            and weighed.effective_size >= LEAST_EFFECTIVE_SIZE
            and weighed.se <= math.hypot(_POOLING_ERROR * tolerance, inherited)
            and math.hypot(weighed.se, self.group.priors[k].log_constant_se) <= tolerance
            and self._unseen_share(k, weighed) <= math.log(LARGEST_SHARE)
        )

    def _unseen_share(self, k: int, weighed: Weighed) -> float:
        rng = np.random.default_rng(child_seed(self._seed, k))
        return self.pool.unseen_share(self.group.priors[k], weighed.log_evidence, rng)

    @property
    def _is_full(self) -> bool:
        shares = sum(len(a.log_prior) for a in self.anchors.values()) * len(self.group.priors)
        return len(self.anchors) >= _MOST_ANCHORS or shares >= _MOST_SHARES

    def weigh(self, k: int) -> Weighed:
        weighed = self.pool.weigh(self.group.priors[k])
        assert weighed is not None
        return weighed

    def posteriors(self, values: np.ndarray, errors: np.ndarray) -> dict[int, Reused]:
        """The served candidates' posteriors, given every candidate's final log evidence."""
        tree, options = self._pooled_tree(), self._fitter.options
        checks = [fit.diagnostics for fit in self._fits.values()]
        sizes = [len(anchor.log_prior) for anchor in self.anchors.values()]
        starts = np.cumsum([0, *sizes[:-1]])
        efficiency = np.minimum(
            [c.get("ess", n) / n for c, n in zip(checks, sizes, strict=True)], 1
        )
        r_hats = [check["r_hat"] for check in checks if "r_hat" in check]
        found = {}
        for k in self.served:
            shares = self.weigh(k).shares
            ess = float(1 / np.sum(np.add.reduceat(shares**2, starts) / efficiency))
            draws = min(options.draws, math.ceil(max(ess, _LEAST_DRAWS) / options.chains))
            diagnostics = {"ess": ess, "largest_share": float(shares.max()), "anchors": len(sizes)}
            found[k] = Reused(
                tree=tree,
                shares=shares.astype(np.float32),
                shape=(options.chains, draws),
                seed=int(child_seed(self._seed, k, 0).generate_state(1)[0]),
                value=float(values[k]),
                se=float(errors[k]),
                diagnostics=diagnostics | ({"r_hat": max(r_hats)} if r_hats else {}),
                constants=self.group.constants.get(k, {}),
                own_names=self.group.own_names,
                own=self.group.own.get(k),
            )
        return found

    def _pooled_tree(self) -> xr.DataTree:
        trees = [fit.idata for fit in self._fits.values()]
        kept = [set(tree["posterior"].data_vars) for tree in trees]
        names = [str(n) for n in trees[0]["posterior"].data_vars if all(n in has for has in kept)]
        blocks = [
            anchor_of(self.group.priors[k], fit, names, self._most).values
            for k, fit in self._fits.items()
        ]
        values = {name: np.concatenate([block[name] for block in blocks])[None] for name in names}
        divergences = np.concatenate([_thinned(diverging(tree), self._most) for tree in trees])
        tree = relabelled(trees[0], values, divergences[None], (1, self.pool.size))
        if "constant_data" in tree.children:
            data = tree["constant_data"].to_dataset()
            tree["constant_data"] = data.drop_vars(self.group.private_data, errors="ignore")
        return tree
