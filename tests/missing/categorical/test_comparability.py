"""What forbids or qualifies an evidence stays with every copy of the model."""

import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from pymc.model.fgraph import clone_model
from pymc.model.transform.optimization import freeze_dims_and_data

import bayesprior as bp

FRAME = pd.DataFrame({"x": [*"aabbab"], "y": ["u", "v", "u", None, None, "v"], "w": range(1, 7)})
KINDS = {
    "table": lambda frame, **options: bp.IncompleteTable(frame, ["x", "y"], **options),
    "network": lambda frame, **options: bp.IncompleteNetwork(frame, [("x", "y")], **options),
}


def rates(model):
    rate = model.free_RVs[1]
    return rate.name, np.full(rate.shape.eval(mode="FAST_COMPILE"), 0.5)


def with_another_prior(model):
    name, values = rates(model)
    return bp.with_priors(model, **{name: pm.Beta.dist(4 * values, 2)})


COPIES = {
    "copy": lambda model: model.copy(),
    "clone_model": clone_model,
    "freeze": freeze_dims_and_data,
    "do": lambda model: pm.do(model, dict([rates(model)])),
    "observe": lambda model: pm.observe(model, dict([rates(model)])),
    "pickle": lambda model: cloudpickle.loads(cloudpickle.dumps(model)),
    "with_priors": with_another_prior,
}


@pytest.mark.parametrize("how", COPIES)
@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_of_a_weighted_model_has_no_evidence(kind, how):
    copy = COPIES[how](KINDS[kind](FRAME, survey_weights="w").model())
    with pytest.raises(bp.ModelError, match="pseudo-likelihood"):
        bp.log_evidence(copy)
    with pytest.raises(bp.ModelError, match="pseudo-likelihood"):
        bp.select_prior({"one": copy, "two": copy.copy()})


@pytest.mark.parametrize("kind", KINDS)
def test_copies_of_models_of_different_cases_are_not_compared(kind):
    frames = {"one": FRAME, "two": FRAME.assign(x=[*"bbaaba"]).replace("u", "t")}
    with pytest.raises(bp.ModelError, match="different cases"):
        bp.select_prior({name: KINDS[kind](one).model().copy() for name, one in frames.items()})


def test_a_copy_keeps_the_note_on_mnar():
    from bayesprior.priors.models.same_data import notes_from_marks

    model = KINDS["table"](FRAME).model(bp.MNAR(odds={"y": {"u": 2}}))
    [note] = notes_from_marks({"one": model.copy(), "two": with_another_prior(model)})
    assert "your belief" in note
