"""The density is the model's own, whatever evaluates it and whenever its data change."""

import numpy as np
import pymc as pm
import pytensor.sparse
import pytensor.tensor as pt
import pytest
from pytensor import scalar
from pytensor.conditional.op import ifelse
from scipy import integrate, sparse, stats

import bayesprior as bp
from bayesprior.density import numba_backend
from bayesprior.density.log_density import Density
from bayesprior.density.model.variables import ModelVariables
from bayesprior.density.numpy_backend import batch_rules
from tests.evidence.checking import assert_evidence

PATH = np.eye(4, k=1) + np.eye(4, k=-1)
FIELD = np.array([0.3, -0.2, 0.5, 0.1])


def over_normal(log_likelihood, breaks=()):
    def integrand(c):
        return np.exp(stats.norm.logpdf(c) + log_likelihood(c))

    return np.log(integrate.quad(integrand, -9, 9, points=breaks, limit=200)[0])


STEPS = np.array([1, 2, 3, 4])
MEANS = {
    "cumsum of Booleans": (lambda c: pt.cumsum(c < STEPS), lambda c: np.cumsum(c < STEPS)),
    "sums of one Boolean": (
        lambda c: (c > 0).sum() + (c > 1).sum(),
        lambda c: int(c > 0) + int(c > 1),
    ),
    "crossed clip": (lambda c: pt.clip(-3, 0, c), lambda c: 0),
    "ifelse": (
        lambda c: ifelse(c > 1, c * STEPS, c + STEPS),
        lambda c: c * STEPS if c > 1 else c + STEPS,
    ),
    "median": (lambda c: pt.median(abs(c - STEPS)), lambda c: np.median(abs(c - STEPS))),
    "sparse": (
        lambda c: pytensor.sparse.dot(
            c * pytensor.sparse.as_sparse(sparse.csr_matrix(PATH)), pt.constant(FIELD[:, None])
        )[:, 0],
        lambda c: c * PATH @ FIELD,
    ),
}


@pytest.mark.parametrize("name", MEANS)
def test_operations_mean_what_they_do_in_pytensor(name):
    symbolic, numeric = MEANS[name]
    y = np.array([0.9, 2.2, 2.8, 4.1])
    with pm.Model() as model:
        pm.Normal("y", symbolic(pm.Normal("c")), 1, observed=y)
    breaks = np.arange(0, 4.5, 0.5)
    assert_evidence(model, over_normal(lambda c: stats.norm.logpdf(y, numeric(c)).sum(), breaks))


@pytest.mark.parametrize("where", ["likelihood", "deterministic"])
def test_a_wrong_rule_gives_no_number(where, monkeypatch):
    monkeypatch.setattr(
        batch_rules,
        "_scalar_function",
        lambda op, right=batch_rules._scalar_function: (
            np.sin if isinstance(op, scalar.ArcTan) else right(op)
        ),
    )
    with pm.Model() as model:
        c = pm.Normal("c", 0, 1.234)
        angle = pm.Deterministic("angle", pt.arctan(c))
        pm.Normal("y", angle if where == "likelihood" else c, 1, observed=0.5)
    with pytest.raises(bp.EvidenceError, match="PyMC disagree"):
        bp.log_evidence(model)


def coded(y):
    with pm.Model() as model:
        data = pm.Data("codes", y)
        mu = pm.Normal("mu")
        pm.Potential("y", pm.logp(pm.Normal.dist(mu, 1), data[data > -999]).sum())
    return model


@pytest.mark.long
def test_compiled_code_follows_the_length_of_filtered_data(no_tape):
    points = np.array([[0.3], [-1.0]])
    for y in ([0.5, -999, -999, 1.5], [0.5, 2.5, -999, 1.5], [0.5, -999, -999, -999]):
        y = np.array(y)
        density = Density(ModelVariables.of(coded(y), {"y": "likelihood"})).compiled(1)
        expected = stats.norm.logpdf(y[y > -999], points).sum(axis=1)
        np.testing.assert_allclose(density.split(points)[1], expected)


@pytest.mark.long
def test_stale_code_gives_no_number(monkeypatch, no_tape):
    first, bind = [], numba_backend.Kernel.bind

    def stale(self, given):
        first.append(bind(self, given))
        return first[0]

    monkeypatch.setattr(numba_backend.Kernel, "bind", stale)
    options = {"method": "bridge", "potentials": {"y": "likelihood"}, "random_seed": 1}
    bp.log_evidence(coded(np.array([0.5, -999, -999, 1.5])), **options)
    with pytest.raises(bp.EvidenceError, match="disagree on the log likelihood"):
        bp.log_evidence(coded(np.array([0.7, -999, -999, 1.5])), **options)


def test_a_shape_that_the_data_set_is_not_kept():
    with pm.Model() as model:
        data = pm.Data("codes", [0.5, -999, -999])
        seen = data[data > -999]
        theta = pm.Normal("theta", shape=seen.shape)
        pm.Potential("y", pm.logp(pm.Normal.dist(theta, 1), seen).sum())
    for y in ([0.5, -999, -999], [0.5, 1.5, -999]):
        pm.set_data({"codes": y}, model)
        truth = stats.norm.logpdf([v for v in y if v > -999], 0, 2**0.5).sum()
        assert_evidence(model, truth, potentials={"y": "likelihood"})


@pytest.mark.long
def test_over_thirty_arrays_compile(no_tape):
    y = np.linspace(-1, 1, 70).reshape(35, 2)
    with pm.Model() as model:
        mu = pm.Normal("mu")
        for i, pair in enumerate(y):
            pm.Potential(f"y{i}", -((mu - pair) ** 2).sum())
    density = Density(ModelVariables.of(model, {f"y{i}": "likelihood" for i in range(35)}))
    assert density.compiled(1).split(np.array([[0.2]]))[1] == pytest.approx(-((y - 0.2) ** 2).sum())


def car(alpha=0.5):
    return stats.multivariate_normal(cov=np.linalg.inv(np.diag(PATH.sum(0)) - alpha * PATH))


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.filterwarnings("ignore:invalid value encountered in cast")  # PyMC's, on NaN counts
class TestNestedDistributions:
    @pytest.mark.long
    @pytest.mark.parametrize("neighbours", [PATH, sparse.csr_matrix(PATH)], ids=["dense", "sparse"])
    def test_car(self, neighbours):
        with pm.Model() as model:
            pm.CAR("y", pm.Normal("c") * np.ones(4), neighbours, 0.5, 1, observed=FIELD)
        assert_evidence(model, over_normal(lambda c: car().logpdf(FIELD - c)))

    def test_car_with_a_blank(self):
        with pm.Model() as model:
            pm.CAR("y", np.zeros(4), PATH, 0.5, 1, observed=np.append(FIELD[:3], np.nan))
        assert_evidence(model, stats.multivariate_normal(cov=car().cov[:3, :3]).logpdf(FIELD[:3]))

    def test_car_in_a_mixture(self):
        with pm.Model() as model:
            parts = [pm.CAR.dist(np.zeros(4), PATH, alpha, 1) for alpha in (0.2, 0.8)]
            pm.Mixture("y", [0.3, 0.7], parts, observed=FIELD)
        assert_evidence(model, np.log(0.3 * car(0.2).pdf(FIELD) + 0.7 * car(0.8).pdf(FIELD)))

    @pytest.mark.long
    def test_car_in_a_mixture_model(self):
        ring = PATH + np.eye(4, k=3) + np.eye(4, k=-3)
        candidates, evidences = {}, []
        for name, neighbours in {"path": PATH, "ring": ring}.items():
            with pm.Model() as candidates[name]:
                pm.Normal("y", pm.CAR("x", np.zeros(4), neighbours, 0.5, 1), 1, observed=FIELD)
            cov = np.linalg.inv(np.diag(neighbours.sum(0)) - 0.5 * neighbours) + np.eye(4)
            evidences.append(stats.multivariate_normal(cov=cov).pdf(FIELD))
        found = assert_evidence(bp.mixture_model(candidates), np.log(np.mean(evidences)))
        share = found.idata.posterior["candidate_probability"].mean(("chain", "draw"))[0]
        assert float(share) == pytest.approx(evidences[0] / sum(evidences), abs=0.02)

    def test_car_in_a_custom_likelihood_is_refused(self):
        def field(mu, size):
            return pm.CAR.dist(mu, PATH, 0.5, 1)

        with pm.Model() as model:
            pm.CustomDist("y", np.zeros(4), dist=field, signature="(n)->(n)", observed=FIELD)
        with pytest.raises(bp.ModelError, match="CAR"):
            bp.log_evidence(model)

    @pytest.mark.long
    @pytest.mark.parametrize("kind", ["inflated", "truncated", "hurdle"])
    def test_counts_with_a_blank(self, kind):
        y = np.array([2, 1, np.nan, 3])
        with pm.Model() as model:
            rate = pm.math.exp(pm.Normal("c"))
            if kind == "inflated":
                pm.ZeroInflatedPoisson("y", 0.7, rate, observed=y)
            elif kind == "hurdle":
                pm.HurdlePoisson("y", 0.7, rate, observed=y)
            else:
                pm.Truncated("y", pm.Poisson.dist(rate), lower=1, observed=y)

        def log_likelihood(c):
            factor = 1 if kind == "truncated" else 0.7
            factor /= 1 if kind == "inflated" else stats.poisson.sf(0, np.exp(c))
            return (stats.poisson.logpmf([2, 1, 3], np.exp(c)) + np.log(factor)).sum()

        assert_evidence(model, over_normal(log_likelihood))


TRUNCATED = {
    "typed as a float": (lambda: pm.Geometric.dist(0.3), stats.geom(0.3), 2, 6),
    "fractional limits": (lambda: pm.Poisson.dist(3), stats.poisson(3), 1.5, 5.5),
}


@pytest.mark.long
@pytest.mark.parametrize("name", TRUNCATED)
def test_truncated_counts(name):
    base, law, lower, upper = TRUNCATED[name]
    support = np.arange(np.ceil(lower), np.floor(upper) + 1)
    mass = law.pmf(support) / law.pmf(support).sum()
    with pm.Model() as as_prior:
        pm.Poisson("y", pm.Truncated("x", base(), lower, upper), observed=3)
    assert_evidence(as_prior, np.log(mass @ stats.poisson.pmf(3, support)))
    with pm.Model() as as_likelihood:
        pm.Truncated("y", base(), lower, upper, observed=2)
    assert_evidence(as_likelihood, np.log(mass[0]))


@pytest.mark.long
@pytest.mark.parametrize("trials", [10**9, 10**12, 10**13, 10**15])
def test_rounding_is_counted_in_the_error(trials):
    with pm.Model() as model:
        pm.Binomial("y", trials, pm.Beta("p", 1, 1), observed=trials // 3)
    if trials < 10**13:
        assert_evidence(model, -np.log1p(trials))
    elif trials < 10**15:
        assert_evidence(model, -np.log1p(trials), most_se=1, tolerance=1)
    else:
        with pytest.raises(bp.EvidenceError, match="rounding"):
            bp.log_evidence(model)


def t_test(effect, y):
    with pm.Model() as model:
        sigma = pm.math.exp(pm.Flat("log_sigma"))
        pm.Normal("y", pm.Cauchy("delta", 0, 0.707) * sigma if effect else 0, sigma, observed=y)
    return model


@pytest.mark.parametrize("y", [[1.0, 1.0, 1.0], [2.0, 2.0]])
@pytest.mark.long
def test_a_t_test_of_tied_data_is_infinite(y):
    with pytest.raises(bp.ModelError, match="'log_sigma', so its integral is infinite"):
        bp.select_prior({"effect": t_test(True, y), "null": t_test(False, y)})


@pytest.mark.long
@pytest.mark.parametrize("x", [np.zeros(2), np.arange(5.0)], ids=["two ties", "a straight line"])
def test_an_exact_fit_is_infinite_under_a_proper_prior(x):
    with pm.Model() as model:
        mean = pm.Normal("a") + (pm.Normal("b") * x if x.any() else 0)
        pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=1 + 0.3 * x)
    with pytest.raises(bp.ModelError, match="'sigma', so its integral is infinite"):
        bp.log_evidence(model, random_seed=1)
