import bayesprior as bp
from bayesprior.core.settings import Settings
from bayesprior.evidence.estimator import estimate


def estimated(audited):
    return estimate(audited, "auto", Settings.parse(random_seed=1))


def assert_evidence(model, truth, rounding=1e-7, most_se=0.05, **options):
    """The estimate is within four of its own standard errors; ``rounding`` is that of the truth."""
    evidence = bp.log_evidence(model, **{"random_seed": 1, "progressbar": False} | options)
    assert evidence.se <= most_se
    assert abs(evidence.value - truth) <= 4 * evidence.se + rounding, (evidence, truth)
    return evidence
