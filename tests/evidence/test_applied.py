"""Models as analysts write them. benchmarks/evidence_applied.py runs many more."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest

import bayesprior as bp
from bayesprior.evidence.checks.audit import audit
from tests.evidence import applied, hierarchies
from tests.evidence.checking import assert_evidence
from tests.marking import cases


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.long
def test_smc_keeps_the_tails_of_a_horseshoe(seed):
    assert_evidence(*hierarchies.horseshoe(), method="smc", random_seed=seed)


@pytest.mark.parametrize("seed", cases(range(3), {0}))
def test_non_centred_groups_that_the_data_pin_down(seed):
    assert_evidence(*hierarchies.varying_intercepts(8, 20, 1.0, False), random_seed=seed)


@pytest.mark.long
def test_the_compiled_gradient_of_a_latent_gaussian_process_has_every_entry():
    density = audit(applied.gaussian_process(20, latent=True).model).density
    point, steps = np.full((1, density.size), 0.3), 1e-6 * np.eye(density.size)
    slopes = (density.log_density(point + steps) - density.log_density(point - steps)) / 2e-6
    np.testing.assert_allclose(density.compiled(1).with_gradient(point)[1][0], slopes, atol=1e-4)


@pytest.mark.long
def test_a_gradient_that_is_nowhere_finite_is_refused_by_nuts_and_served_by_smc():
    with pm.Model() as model:
        x = pm.Normal("x", shape=3)
        pm.Normal("y", pt.sqrt(pt.sin(x[0]) * (x[1] > 50)) + x[2], observed=0.0)
    with pytest.raises(bp.EvidenceError, match="NUTS cannot start"):
        bp.log_evidence(model, method="bridge", random_seed=1, progressbar=False)
    assert_evidence(model, -np.log(4 * np.pi) / 2)
