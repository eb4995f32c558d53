"""Which candidates of a group get a fit, and which can be served by the others' draws."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr

from ...core.errors import EvidenceError
from ...evidence.result import Evidence
from ..fitter import Fitter, child_seed
from ..mixing.posteriors import Reused, Variant, diverging, flat, relabelled
from .pool import BATCHES, Anchor, Pool, Weighed
from .prior_terms import PriorTerms, joined

# A candidate is served if its weights are worth this many draws, ...
_LEAST_EFFECTIVE_SIZE = 800
# ... pooling adds no more than this part of the tolerance to the anchors' own error, ...
_POOLING_ERROR = 0.3
# ... and no draw, wherever it might fall, moves the log evidence by more than this part of it.
_LARGEST_SHARE = 0.1

_LEAST_DRAWS = 400
_DRAWS_AN_ANCHOR = 4000
_MOST_ANCHORS = 64
_MOST_SHARES = 250_000_000
_MOST_SCREENED = 24
_CONTRADICTION = 5  # standard errors


@dataclass(frozen=True)
class Group:
    """Candidates, by position, whose posteriors differ by the ratio of these priors.

    ``variants`` is for the points of a sweep. ``private_data`` is not shared by all.
    """

    priors: Mapping[int, PriorTerms]
    variants: Mapping[int, Variant] = field(default_factory=dict)
    private_data: Sequence[str] = ()


def anchor_of(prior: PriorTerms, evidence: Evidence, names: Sequence[str], most: int) -> Anchor:
    """A fit as an anchor, with its draws of the named variables thinned to at most so many."""
    variables = evidence.idata["posterior"].variables
    values = {name: _thinned(variables[name].values, most) for name in names}
    # More draws may have refined the prior's constant since the audit.
    prior = replace(prior, log_constant=evidence.diagnostics.get("log_prior_constant", 0))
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


def _spread(members: Sequence[int], most: int) -> list[int]:
    places = np.linspace(0, len(members) - 1, min(len(members), most))
    return [members[round(at)] for at in places]


class Reuse:
    """The state of one group, from its first fit to its last."""

    def __init__(self, group: Group, fitter: Fitter, seed: np.random.SeedSequence) -> None:
        self.group, self._fitter, self._seed = group, fitter, seed
        self._pending = list(group.priors)
        self.served: list[int] = []
        self.anchors: dict[int, Anchor] = {}
        self._fits: dict[int, Evidence] = {}
        self._shortfall: dict[int, float] = {}
        self._weighed: dict[int, Weighed] = {}
        # A small group can afford all the draws that refining gives it.
        self._most = max(_DRAWS_AN_ANCHOR, 1000 * _DRAWS_AN_ANCHOR // len(group.priors))
        self._read = sorted({name for prior in group.priors.values() for name in prior.holders})

    def wanted(self) -> list[int]:
        """The candidates to fit next: the worst served, and more at once as the pool grows."""
        if self._is_full or not self._pending:
            return list(self._pending)
        worst = max(self._shortfall, key=self._shortfall.__getitem__, default=self._pending[0])
        others = _spread(list(self._shortfall), len(self.anchors) // 2 + 1)[1:-1]
        return list(dict.fromkeys([worst, *others]))

    def take_in(self) -> None:
        """Pool the new or refined fits, and see whom they serve."""
        fits = self._fitter.evidence
        new = [k for k in self._pending if k in fits and not self._is_full]
        new += [k for k in self.anchors if fits[k] is not self._fits[k]]
        self._pending = [k for k in self._pending if k not in fits]
        if not new:
            return
        self._shortfall = {}
        for k in new:
            anchor = anchor_of(self.group.priors[k], fits[k], self._read, self._most)
            # Draws that have rounded onto the edge of their support have lost their density.
            if len(anchor.log_prior) and np.isfinite(anchor.log_prior).all():
                self.anchors[k], self._fits[k] = anchor, fits[k]
        if not self.anchors:
            return
        self.pool, self._weighed = Pool(self.anchors), {}
        names = [self._fitter.names[k] for k in self.anchors]
        check_agreement(self.pool, names, self._fitter.options.tolerance)
        # A long grid is gone through only once a sample of it calls for no further fit.
        self._serve(_spread(self._pending, _MOST_SCREENED))
        if not self._shortfall or self._is_full:
            self._serve(self._pending)

    def _serve(self, members: list[int]) -> None:
        tolerance = self._fitter.options.tolerance
        inherited = max(anchor.se for anchor in self.anchors.values())
        priors = [self.group.priors[k] for k in members]
        rng = np.random.default_rng(child_seed(self._seed, len(self._pending)))
        for k, (weighed, log_share) in zip(members, self.pool.examine(priors, rng), strict=True):
            if (
                weighed is not None
                and log_share <= math.log(_LARGEST_SHARE * min(tolerance, 0.2))
                and weighed.effective_size >= _LEAST_EFFECTIVE_SIZE
                and weighed.se <= math.hypot(_POOLING_ERROR * tolerance, inherited)
                and math.hypot(weighed.se, self.group.priors[k].log_constant_se) <= tolerance
            ):
                self._weighed[k] = weighed
                self.served.append(k)
                self._fitter.advance(1, "reusing draws")
            else:
                self._shortfall[k] = log_share
        self._pending = [k for k in self._pending if k not in self._weighed]

    @property
    def _is_full(self) -> bool:
        shares = sum(len(a.log_prior) for a in self.anchors.values()) * len(self.group.priors)
        return len(self.anchors) >= _MOST_ANCHORS or shares >= _MOST_SHARES

    def weigh(self, k: int) -> Weighed:
        if k not in self._weighed:
            prior = self.anchors[k].prior if k in self.anchors else self.group.priors[k]
            weighed = self.pool.weigh(prior)
            assert weighed is not None
            self._weighed[k] = weighed
        return self._weighed[k]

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
        seeds, found = self._seed.generate_state(len(values)), {}
        for k in self.served:
            shares = self.weigh(k).shares
            ess = float(1 / np.sum(np.add.reduceat(shares**2, starts) / efficiency))
            draws = min(options.draws, math.ceil(max(ess, _LEAST_DRAWS) / options.chains))
            diagnostics = {"ess": ess, "largest_share": float(shares.max()), "anchors": len(sizes)}
            found[k] = Reused(
                tree=tree,
                shares=shares,
                shape=(options.chains, draws),
                seed=int(seeds[k]),
                value=float(values[k]),
                se=float(errors[k]),
                diagnostics=diagnostics | ({"r_hat": max(r_hats)} if r_hats else {}),
                variant=self.group.variants.get(k, Variant()),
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
        values = {name: pooled[None] for name, pooled in joined(blocks).items()}
        divergences = np.concatenate([_thinned(diverging(tree), self._most) for tree in trees])
        tree = relabelled(trees[0], values, divergences[None], (1, self.pool.size))
        if "constant_data" in tree.children:
            data = tree["constant_data"].to_dataset()
            tree["constant_data"] = data.drop_vars(self.group.private_data, errors="ignore")
        return tree
