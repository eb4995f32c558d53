"""The manual's pictures of a choice among priors and of a sweep."""

import numpy as np
import pymc as pm

import bayesprior as bp
from benchmarks import harness
from tests import problems


def main():
    quick = harness.parser(__doc__).parse_args().quick
    with pm.Model() as normal:
        pm.Normal("x", pm.Normal("theta", 0, 1.48), 1, observed=4.5)
    candidates = {"normal": normal, "cauchy": bp.with_priors(normal, theta=pm.Cauchy.dist(0, 1))}
    chosen = bp.select_prior(candidates, {"normal": 0.7, "cauchy": 0.3}, random_seed=1)
    harness.save_figure(bp.plot_selection(chosen), "selection", quick)

    grid = {"scale": np.geomspace(0.1, 50, 100)}
    swept = bp.sweep_prior(problems.eight_schools().model, grid, random_seed=1)
    harness.save_figure(bp.plot_sweep(swept, "tau"), "sweep", quick)


if __name__ == "__main__":
    main()
