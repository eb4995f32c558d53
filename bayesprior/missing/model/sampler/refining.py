"""Learn the covariates' scales again, with the user's model in place of the outcome's regression.

Where a covariate's greatest values are the blank ones, only that model says how far out they lie.
A tail that is too short would steepen its slope.
"""

from collections.abc import Sequence

from ....core.isolation import one_blas_thread
from ....core.progress import report
from .. import policy
from ..likelihood.observed import ObservedModel
from ..sequence.regressions import Regressions
from .chains import Augmenter, ModelChain
from .runs import warm_chain


def refined(sequences: list[Regressions], models: Sequence[ObservedModel]) -> list[Regressions]:
    """By stochastic EM. Candidates must share their regressions, so the likeliest one serves."""
    if not any(x.levels is None for one in sequences for x in one.incomplete_covariates):
        return sequences

    def warmed(model: ObservedModel) -> tuple[float, ModelChain]:
        chain = warm_chain(Augmenter(model, sequences, model.joint.parameters))
        return model.density.taped(1).split(chain.point)[1].item(), chain

    with one_blas_thread():
        _, chain = max(map(warmed, models), key=lambda pair: pair[0])
        for left in reversed(range(policy.REFINING_ROUNDS)):
            report("learning the covariates' scales")
            chain.sweep(policy.REFINING_SWEEPS, policy.DOUBLINGS[True], is_tuning=True)
            sequences = [one.relearnt(is_final=not left) for one in chain.sequences]
    return sequences
