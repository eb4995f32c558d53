"""The cost of a trial's design, a contamination range and an order restriction."""

import math
import time

import numpy as np
from scipy import stats

import bayesprior as bp
from benchmarks import harness
from tests import problems
from tests.priors.cases import QUIET
from tests.priors.conjugate.test_trial_design import HISTORICAL, TREATMENT
from tests.priors.models.test_with_constraint import increasing, log_chance_of_order, means


def measured(task, function):
    start = time.process_time()
    note, seconds = harness.timed(function)
    return {"task": task, "seconds": seconds, "cpu": time.process_time() - start, "result": note}


def design(treatment, n):
    trial = bp.TrialDesign(treatment, HISTORICAL.robustify(0.2), n)
    return f"type I error {trial.power(0.25, 0.25):.4f}"


def fit(model):
    return f"log evidence {bp.log_evidence(model, **QUIET).value:.3f}"


def contamination(model, name):
    near = bp.contaminate(model, name, **QUIET)
    return f"{near.fits} fits; {near.mean_range(name)}"


def ordered(y):
    found = bp.log_evidence(bp.with_constraint(means(y), increasing), **QUIET)
    truth = stats.norm.logpdf(y, 0, 5**0.5).sum() + log_chance_of_order(y) + math.lgamma(len(y) + 1)
    return f"off by {found.value - truth:.3f}, se {found.se:.3f}"


def main():
    quick = harness.parser(__doc__).parse_args().quick
    n, count = ((20, 10), 3) if quick else ((200, 100), 6)
    schools = problems.eight_schools().model
    fit(means([0.0, 1.0, 2.0]))  # the first fit also pays for imports
    tasks = {
        f"design, {n[0]} against {n[1]}": lambda: design(TREATMENT, n),
        "the same, 5 components in each arm": lambda: design(HISTORICAL.robustify(0.2), n),
        "eight schools, first fit": lambda: fit(schools),
        "eight schools, with its graphs cached": lambda: fit(schools),
        "eight schools, contaminating mu": lambda: contamination(schools, "mu"),
        "eight schools, contaminating tau": lambda: contamination(schools, "tau"),
        f"{count} ordered means, data in order": lambda: ordered(np.linspace(-2, 2, count)),
        f"{count} ordered means, data reversed": lambda: ordered(np.linspace(2, -2, count)),
    }
    harness.report("hypotheses", [measured(*task) for task in tasks.items()], quick)


if __name__ == "__main__":
    main()
