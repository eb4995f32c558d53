"""What the network benchmarks share: bnlearn's networks, blanks made on purpose, and the peers."""

import importlib.util
import logging
import tempfile
from pathlib import Path

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

import bayesprior as bp

ODDS = 3
SMOOTHING = 0.25


def true_network(name):
    """A network of M. Scutari's bnlearn repository, from the copy that pgmpy installs."""
    folder = Path(importlib.util.find_spec("pgmpy").origin).parent / "utils" / "example_models"
    return bp.read_bif(folder / f"{name}.bif.gz")


def with_blanks(complete, share, kind, rng):
    """Blank out a share of each column. Return the frame, and the mechanism to fit it under.

    MAR: the most evenly divided variable is always recorded, and its commonest level triples the
    odds of every other blank. MNAR: each variable's commonest level triples its own odds.
    """
    commonest = {name: column.value_counts().idxmax() for name, column in complete.items()}
    raised = {name: (complete[name] == level).to_numpy() for name, level in commonest.items()}
    driver = min(raised, key=lambda name: abs(raised[name].mean() - 0.5))
    frame = complete.copy()
    for name in complete:
        if kind == "MAR" and name == driver:
            continue
        cause = raised[driver if kind == "MAR" else name]
        chance = share if kind == "MCAR" else _chances(cause, share)
        frame[name] = complete[name].mask(rng.random(len(frame)) < chance)
    if kind == "MNAR":
        return frame, bp.MNAR(odds={name: {level: ODDS} for name, level in commonest.items()})
    return frame, bp.MAR()


def _chances(raised, share):
    shifts, groups = np.log([1, ODDS]), np.array([1 - raised.mean(), raised.mean()])
    base = brentq(lambda logit: groups @ expit(logit + shifts) - share, -20, 20)
    return expit(base + shifts)[raised.astype(int)]


def cell_probabilities(truth):
    """The probability that a case falls in each cell of the tables, in the order of ``cells``."""
    parents = truth.structure.parents
    return np.concatenate([truth.probability([*parents[name], name]) for name in truth.levels])


def pyagrum_em(truth, frame, epsilon):
    """Prepare pyAgrum's EM. Return a call that runs it, and one that converts its result."""
    import pyagrum as gum

    with tempfile.TemporaryDirectory() as folder:
        template = _pyagrum_template(gum, truth)
        frame.to_csv(Path(folder, "cases.csv"), index=False, na_rep="?")
        learner = gum.BNLearner(str(Path(folder, "cases.csv")), template, ["?"])
    gum.initRandom(1)
    learner.useSmoothingPrior(SMOOTHING)
    learner.useEM(epsilon)

    def convert(found):
        tables = {
            name: found.cpt(name).reorganize([name, *parents[::-1]]).toarray()
            for name, parents in truth.structure.parents.items()
        }
        return bp.Network(tables, truth.levels, truth.edges)

    return lambda: learner.learnParameters(template.dag()), convert


def _pyagrum_template(gum, truth):
    """Built in memory, because pyAgrum's BIF reader refuses some of child's state names."""
    template = gum.BayesNet()
    for name, levels in truth.levels.items():
        template.add(gum.LabelizedVariable(name, name, list(levels)))
    template.addArcs(truth.edges)
    return template


def pgmpy_em(truth, frame):
    """Prepare pgmpy's EM, which drops the incomplete rows, as ``pyagrum_em`` does pyAgrum's."""
    from pgmpy.models import DiscreteBayesianNetwork
    from pgmpy.parameter_estimator import DiscreteEM

    logging.getLogger("pgmpy").setLevel(logging.ERROR)
    states = {name: list(levels) for name, levels in truth.levels.items()}
    estimator = DiscreteEM(state_names=states, show_progress=False)

    def convert(found):
        tables = {}
        for cpd in found.parameters_:
            family = [*truth.structure.parents[cpd.variable], cpd.variable]
            tables[cpd.variable] = cpd.values.transpose([*map(cpd.variables.index, family)])
        return bp.Network(tables, truth.levels, truth.edges)

    return lambda: estimator.fit(DiscreteBayesianNetwork(truth.edges), frame), convert
