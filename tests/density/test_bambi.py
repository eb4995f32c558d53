"""Bambi's models and fits go in, and draws come out that Bambi reads rightly."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from scipy import optimize, stats

import bayesprior as bp
from bayesprior.density.idata import to_idata
from bayesprior.density.model.bambi_models import with_sampled_draws
from bayesprior.evidence.checks.audit import audit
from bayesprior.evidence.supplied import read_draws

bmb = pytest.importorskip("bambi")
pytestmark = pytest.mark.filterwarnings(  # both are Bambi's own
    "ignore::pandas.errors.Pandas4Warning", "ignore:DataTree.ds is deprecated"
)

QUIET = {"random_seed": 1, "progressbar": False}
NEW = pd.DataFrame({"x": [0.0, 3.0]})


def survey_frame(n=24):
    rng = np.random.default_rng(0)
    x = rng.normal(3, 1, n)
    return pd.DataFrame(
        {
            "x": x,
            "y": 5 - x + rng.normal(size=n),
            "g": np.resize(list("abcd"), n),
            "f": np.resize(list("uvw"), n),
            "yes": rng.integers(2, size=n),
            "count": rng.poisson(3, n),
            "time": rng.uniform(1, 2, n),
            "party": rng.permutation(np.resize(["left", "mid", "right"], n)),
            "grade": pd.Categorical(rng.permutation(np.resize(list("ABC"), n)), ordered=True),
        }
    )


FRAME = survey_frame()


def normal(sigma):
    return bmb.Prior("Normal", mu=0, sigma=sigma)


def regression(slope=2.0, **options):
    priors = {"Intercept": normal(10), "x": normal(slope), "sigma": 1}
    return bmb.Model("y ~ x", FRAME, priors=priors, **options)


def exact(slope=2.0):
    """The log evidence of `regression`, and the posterior mean and sd of its line at NEW."""
    design = np.c_[np.ones(len(FRAME)), FRAME["x"] - FRAME["x"].mean()]
    prior = np.diag([100, slope**2])
    marginal = stats.multivariate_normal(cov=design @ prior @ design.T + np.eye(len(FRAME)))
    covariance = np.linalg.inv(np.linalg.inv(prior) + design.T @ design)
    new = np.c_[np.ones(2), NEW["x"] - FRAME["x"].mean()]
    mean = new @ covariance @ design.T @ FRAME["y"].to_numpy()
    return marginal.logpdf(FRAME["y"]), mean, np.sqrt(np.diag(new @ covariance @ new.T))


def assert_predicts(model, idata, mean, sd, effective_draws=400):
    found = model.predict(idata, data=NEW, inplace=False).posterior["mu"].mean(("chain", "draw"))
    np.testing.assert_array_less(np.abs(found - mean), 4 * sd / np.sqrt(effective_draws))


def aliased():
    model = bmb.Model("y ~ x + f + (1|g)", FRAME)
    model.set_alias({"Intercept": "a", "f": "b", "1|g": "u", "sigma": "s"})
    return model


MODELS = {
    "categorical predictor": lambda: bmb.Model("y ~ x * f", FRAME),
    "slopes by group": lambda: bmb.Model("y ~ x + (x|g) + (0 + f|g)", FRAME),
    "centred groups": lambda: bmb.Model("y ~ x + (f|g)", FRAME, noncentered=False),
    "uncentred predictors": lambda: bmb.Model("y ~ x", FRAME, center_predictors=False),
    "no intercept": lambda: bmb.Model("y ~ 0 + f + x", FRAME, family="t"),
    "aliases": aliased,
    "bernoulli": lambda: bmb.Model("yes ~ x + (1|g)", FRAME, family="bernoulli"),
    "offset": lambda: bmb.Model("count ~ x + offset(log(time))", FRAME, family="negativebinomial"),
    "categorical": lambda: bmb.Model("party ~ x + f + (1|g)", FRAME, family="categorical"),
    "ordinal": lambda: bmb.Model("grade ~ 0 + x + time", FRAME, family="cumulative"),
    "distributional": lambda: bmb.Model(bmb.Formula("y ~ x", "sigma ~ time"), FRAME),
    "constant mean": lambda: bmb.Model(bmb.Formula("y ~ 1", "sigma ~ time"), FRAME),
    "constant shares": lambda: bmb.Model("party ~ 1", FRAME, family="categorical"),
    "splines": lambda: bmb.Model("time ~ bs(x, df=4)", FRAME, family="gamma", link="log"),
    "horseshoe": lambda: bmb.Model("y ~ f", FRAME, priors={"f": bmb.Prior("Horseshoe")}),
}


def as_sampled_by_bambi(model, density, points):
    """What ``fit`` gets from ``pm.sample``: all but the parameters of the response."""
    sampled = model.backend.model
    values = density.values(points, [*density.columns, *density.source.deterministics])
    draws = {n: x for n, x in values.items() if n not in model.conditional_parameters}
    groups = {"posterior": draws, "sample_stats": {"lp": density.log_density(points)}}
    coords = {dim: list(labels) for dim, labels in sampled.coords.items()}
    idata = az.from_dict(groups, dims=dict(sampled.named_vars_to_dims), coords=coords)
    idata.posterior.attrs["inference_library"] = "pymc"
    return idata


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.long
def test_any_point_means_the_same_to_bambi(name):
    """No sampling: at arbitrary points, the draws that go out and come in are Bambi's own."""
    model = MODELS[name]()
    model.build()
    inside, density = audit(model.backend.model).density, audit(model).density
    points = np.random.default_rng(0).normal(0, 0.1, (2, 10, inside.size))
    raw = as_sampled_by_bambi(model, inside, points)
    fit = model.backend._clean_results(raw.copy(deep=True), True, True)

    supplied = read_draws(density, with_sampled_draws(model, fit))
    assert supplied.verified
    as_sampled = read_draws(density, with_sampled_draws(model, raw))
    np.testing.assert_allclose(as_sampled.points, supplied.points, atol=1e-9)

    ours = to_idata(density, supplied.points, {})
    for variable in set(fit.posterior.data_vars) - ({"p"} if name == "ordinal" else set()):
        draws = fit.posterior[variable]
        xr.testing.assert_allclose(ours.posterior[variable].transpose(*draws.dims), draws)
    with pytensor.config.change_flags(mode="FAST_COMPILE"):
        (terms,) = model.compute_log_likelihood(ours, inplace=False).log_likelihood.values()
    np.testing.assert_allclose(terms.sum("__obs__"), density.log_likelihood(supplied.points))


def test_evidence_and_its_draws(tmp_path):
    model = regression()
    truth, mean, sd = exact()
    evidence = bp.log_evidence(model, **QUIET)
    assert not model.built
    assert evidence.value == pytest.approx(truth, abs=1e-5)
    assert_predicts(model, evidence.idata, mean, sd)
    evidence.save(tmp_path / "fit.nc")
    loaded = bp.load(tmp_path / "fit.nc").idata
    assert_predicts(model, loaded, mean, sd)

    again = bp.log_evidence(model, loaded, "bridge", **QUIET)
    assert again.value == pytest.approx(truth, abs=4 * again.se)
    with pytest.raises(bp.ModelError, match="another model"):
        bp.log_evidence(regression(slope=1), loaded)


@pytest.mark.long
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("sampler", ["pymc", "nutpie"])
def test_a_fit_of_bambis_own(sampler):
    def grouped(scale):
        effects = normal(bmb.Prior("HalfNormal", sigma=scale))
        priors = {"Intercept": normal(10), "x": normal(2), "1|g": effects, "sigma": 1}
        return bmb.Model("y ~ x + (1|g)", FRAME, priors=priors)

    x, groups = FRAME["x"] - FRAME["x"].mean(), pd.get_dummies(FRAME["g"]).to_numpy(float)
    fixed = 100 + 4 * np.outer(x, x) + np.eye(len(x))
    likelihood = [
        stats.multivariate_normal.pdf(FRAME["y"], cov=fixed + tau**2 * groups @ groups.T)
        for tau in stats.halfnorm.ppf((np.arange(400) + 0.5) / 400, scale=0.3)
    ]
    model = grouped(0.3)
    fit = model.fit(inference_method=sampler, chains=2, cores=1, **QUIET)
    before = fit.copy(deep=True)
    evidence = bp.log_evidence(model, fit, "bridge", **QUIET)
    assert evidence.value == pytest.approx(np.log(np.mean(likelihood)), abs=4 * evidence.se)
    np.testing.assert_allclose(evidence.idata.posterior["Intercept"], fit.posterior["Intercept"])
    xr.testing.assert_identical(fit, before)
    with pytest.raises(bp.ModelError, match="another model"):
        bp.log_evidence(grouped(0.4), fit)


def test_selection_with_reused_draws(tmp_path):
    model = regression()
    candidates = {
        2.0: model,
        2.5: bp.with_priors(model, x=normal(2.5)),
        3.0: bp.with_priors(model, x=pm.Normal.dist(0, 3)),
        0.1: regression(0.1),
    }
    sel = bp.select_prior(candidates, reuse=True, **QUIET)
    assert sel.table["method"][2.5] == "reused"
    sel.save(tmp_path / "selection.nc")
    for result in (sel, bp.load(tmp_path / "selection.nc")):
        for slope, fit in result.fits.items():
            truth, mean, sd = exact(slope)
            assert fit.value == pytest.approx(truth, abs=4 * fit.se + 1e-5)
            assert_predicts(model, fit.idata, mean, sd)
        mixed = result.table["posterior_weight"] @ np.array([exact(s)[1] for s in candidates])
        assert_predicts(model, result.idata, mixed, exact()[2])


@pytest.mark.long
def test_a_mixture_of_group_effects_can_be_predicted_from():
    model = bmb.Model("y ~ x + (1|g)", FRAME, priors={"sigma": 1})
    candidates = {s: bp.with_priors(model, x=-1, Intercept=2, **{"1|g_sigma": s}) for s in (0.5, 1)}
    sel = bp.select_prior(candidates, method="laplace", draws=100, **QUIET)
    assert set(np.unique(sel.idata.sample_stats["candidate"])) == {0.5, 1}
    predicted = model.predict(sel.idata, inplace=False)
    np.testing.assert_allclose(predicted.posterior["mu"], sel.idata.posterior["mu"])


@pytest.mark.long
def test_sweep_and_maximum():
    model, slopes = regression(), [0.5, 1, 1.5, 2]
    sel = bp.sweep_prior(model, {"x.sigma": slopes}, reuse=True, **QUIET)
    for slope, fit in sel.fits.items():
        truth, mean, sd = exact(slope)
        assert fit.value == pytest.approx(truth, abs=4 * fit.se + 1e-5)
        assert_predicts(model, fit.idata, mean, sd)
    assert bp.log_evidence(model, **QUIET).value == pytest.approx(exact()[0], abs=1e-5)
    with pytest.raises(bp.ModelError, match=r"Did you mean 'x\.sigma'"):
        bp.sweep_prior(model, {"x_sigma": slopes})

    best = optimize.minimize_scalar(lambda s: -exact(s)[0], bounds=(0.1, 9)).x
    found = bp.maximize_evidence(model, {"x.sigma": (0.1, 9)}, **QUIET)
    assert found.values["x.sigma"] == pytest.approx(best, rel=0.01)
    assert_predicts(model, found.evidence.idata, *exact(best)[1:])


def test_sweep_of_an_argument():
    sel = bp.sweep_prior(regression(), {"x.sigma": [0.5, 3]}, **QUIET)
    assert sel.table["log_evidence"].tolist() == pytest.approx([exact(0.5)[0], exact(3)[0]])


@pytest.mark.long
@pytest.mark.parametrize(
    "prior",
    [
        bmb.Prior("Normal", dist=lambda name: pm.Normal(name, 0, pm.Data("scale", 1.0))),
        normal(pytensor.shared(1.0, name="scale")),
    ],
)
def test_sweep_of_data_in_a_prior(prior):
    model = bmb.Model("y ~ x", FRAME, priors={"Intercept": normal(10), "x": prior, "sigma": 1})
    sel = bp.sweep_prior(model, {"scale": [0.5, 2]}, **QUIET)
    assert sel.table["log_evidence"].tolist() == pytest.approx([exact(0.5)[0], exact(2)[0]])
    assert_predicts(model, sel.fits[2].idata, *exact(2)[1:])


def assert_same_density(one, other):
    one, other = audit(one).density, audit(other).density
    points = np.random.default_rng(0).normal(0, 0.3, (5, one.size))
    values = one.values(points, [*one.columns, *one.source.deterministics])
    theirs = other.points(values)
    np.testing.assert_allclose(other.log_density(theirs), one.log_density(points))
    np.testing.assert_allclose(
        other.values(theirs, ["Intercept"])["Intercept"], values["Intercept"]
    )


@pytest.mark.long
def test_new_priors_are_those_that_bambi_would_build():
    def model(**changes):
        effects = normal(bmb.Prior("HalfNormal", sigma=1))
        priors = {"Intercept": normal(9), "x": normal(1), "1|g": effects} | changes
        return bmb.Model("y ~ x + (1|g)", FRAME, priors=priors)

    base, scale = model(), bmb.Prior("Exponential", lam=2)
    base.build()
    shown = str(base)
    for change in (
        {"1|g": normal(scale), "x": bmb.Prior("Horseshoe")},
        {"Intercept": bmb.Prior("Cauchy", alpha=1, beta=2), "sigma": scale},
    ):
        assert_same_density(bp.with_priors(base, **change), model(**change))
    assert_same_density(
        bp.with_priors(base, **{"1|g_sigma": scale}), model(**{"1|g": normal(scale)})
    )
    twice = bp.with_priors(bp.with_priors(base, x=normal(3)), Intercept=normal(4))
    assert_same_density(twice, model(x=normal(3), Intercept=normal(4)))
    assert str(base) == shown

    with pytest.raises(bp.ModelError, match="only on group effects"):
        bp.with_priors(base, x=normal(scale))
    with pytest.raises(bp.ModelError, match="Pass the Bambi model itself"):
        bp.with_priors(twice, x=normal(scale))
    with base.backend.model:
        pm.Potential("tilt", base.backend.model["x"])
    with pytest.raises(bp.ModelError, match="'tilt' was added"):
        bp.with_priors(base, x=normal(3))


@pytest.mark.long
def test_mixture_model_names_the_intercept_as_bambi_does():
    model = regression()
    mixture = bp.mixture_model({"wide": model, "narrow": regression(0.3)})
    (wide, wide_mean, sd), (narrow, narrow_mean, _) = exact(), exact(0.3)
    evidence = bp.log_evidence(mixture, **QUIET)
    assert evidence.value == pytest.approx(np.logaddexp(wide, narrow) - np.log(2), abs=1e-5)
    mean = np.average([wide_mean, narrow_mean], 0, np.exp([wide, narrow]))
    assert_predicts(model, evidence.idata, mean, 1.5 * sd)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_predictor_that_a_transformation_makes_nan():
    with pytest.raises(bp.ModelError, match=r"'log\(x - 2\)'.*not finite"):
        bp.log_evidence(bmb.Model("y ~ time + log(x - 2)", FRAME))
