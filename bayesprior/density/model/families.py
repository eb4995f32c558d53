"""What is known about each kind of distribution before any number is computed."""

from collections.abc import Collection, Iterator

from pymc.logprob.transforms import LogTransform
from pytensor import scalar
from pytensor.compile.builders import OpFromGraph
from pytensor.graph import Op, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RNGConsumerOp

from ...core.compat import default_transform
from ..coordinates import is_discrete, keeps_support
from .variables import ModelVariables

_LIBRARIES = ("pymc.distributions.", "pytensor.tensor.random.")
NORMALISED = frozenset(
    """
    AsymmetricLaplace AutoRegressive Bernoulli Beta BetaBinomial BetaClipped Binomial CAR
    Categorical Cauchy DiracDelta Dirichlet DiscreteUniform DiscreteWeibull EulerMaruyama
    ExGaussian Exponential GARCH11 Gamma Geometric Gumbel HalfCauchy HalfNormal HalfStudentT
    HyperGeometric Interpolated InvGamma KroneckerNormal Kumaraswamy LKJCholeskyCov LKJCorr Laplace
    LogNormal Logistic MatrixNormal Mixture Moyal MvNormal MvStudentT NegBinomial Normal Pareto
    PartialObserved Poisson PolyaGamma PrecisionMvNormal RandomWalk Rice SkewNormal SkewStudentT
    StickBreakingWeights StudentT Triangular Truncated TruncatedNormal Uniform VonMises Wald
    WeibullBeta Wishart ZeroSumNormal
    """.split()  # noqa: SIM905
)
FLAT = frozenset({"Flat", "HalfFlat"})
_POINT_MASSES = frozenset({"Censored", "DiracDelta", "Hurdle"})
_CLIPPING = (scalar.Clip, scalar.Maximum, scalar.Minimum, scalar.Switch, scalar.Floor, scalar.Ceil)


def family(op: Op) -> str:
    """The name of a distribution of PyMC's. Any other is "Custom", whatever it calls itself."""
    kind = type(op)
    if not kind.__module__.startswith(_LIBRARIES) or "Custom" in kind.__name__:
        return "Custom"
    return kind.__name__.strip("_").removesuffix("RV")


def families(rv: Variable, variables: ModelVariables) -> set[str]:
    """The family of a variable and of the distributions nested in it, but not of its parents."""
    parents = {*variables.free, *variables.observed} - {rv}
    return {family(op) for op in _distributions([rv], parents)}


def _distributions(outputs: list[Variable], parents: Collection[Variable]) -> Iterator[Op]:
    for variable in ancestors(outputs, blockers=parents):
        op = variable.owner and variable not in parents and variable.owner.op
        if not isinstance(op, RNGConsumerOp):
            continue
        yield op
        if hasattr(op, "base_rv_op"):
            yield op.base_rv_op
        if family(op) == "Custom" and isinstance(op, OpFromGraph):
            yield from _distributions(op.inner_outputs, ())


def has_point_mass(rv: Variable, variables: ModelVariables) -> bool:
    if is_discrete(rv):
        return False
    op = rv.owner.op
    if family(op) == "Custom" and isinstance(op, OpFromGraph):
        for variable in ancestors(op.inner_outputs):
            node = variable.owner
            if node and isinstance(getattr(node.op, "scalar_op", None), _CLIPPING):
                chosen = node.inputs[isinstance(node.op.scalar_op, scalar.Switch) :]
                random = [any(_distributions([each], ())) for each in chosen]
                if any(random) and not (len(random) > 1 and all(random)):
                    return True
    return bool(families(rv, variables) & _POINT_MASSES)


def is_normalised(rv: Variable, variables: ModelVariables) -> bool:
    """Whether a prior is known to integrate to 1 over the values that its transform reaches."""
    if (
        family(rv.owner.op) == "PartialObserved"
    ):  # blanks of a likelihood, which is taken as written
        return True
    if family(rv.owner.op) == "LKJCholeskyCov":
        spread = rv.owner.inputs[-1]
        if not isinstance(default_transform(spread.owner.op, spread), LogTransform):
            return False
    return families(rv, variables) <= NORMALISED and keeps_support(rv, variables.transforms[rv])
