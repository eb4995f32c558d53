"""All of a sequence's regressions in flat arrays, so that one compiled call draws them all.

With a call for each, the chains of a small model would mostly wait for the interpreter's lock.
"""

from typing import NamedTuple

import numpy as np

from ....core.jit import compiled
from ...factors.augmentation.chain import Chain
from ...factors.augmentation.hamiltonian import Expansion, hamiltonian_step
from ...factors.augmentation.likelihood import Wiring


class FlatRegressions(NamedTuple):
    """The arrays of their ``Expansion``s, and their roots, each laid end to end.

    ``starts`` (regression + 1, array) has where each regression's part of each array starts.
    """

    variables: np.ndarray
    starts: np.ndarray
    terms: np.ndarray
    bases: np.ndarray
    slopes: np.ndarray
    contrasts: np.ndarray
    precisions: np.ndarray
    roots: np.ndarray

    @classmethod
    def of(cls, chain: Chain) -> "FlatRegressions":
        variables, *arrays = zip(*chain.expansions, strict=True)
        arrays.append(tuple(one.roots for one in chain.submodels))
        starts = np.column_stack([np.cumsum([0, *(x.size for x in own)]) for own in arrays])
        return cls(np.array(variables), starts, *(np.concatenate(x, axis=None) for x in arrays))


@compiled
def draw_coefficients(
    flat: FlatRegressions,
    wiring: Wiring,
    state: tuple[np.ndarray, np.ndarray, np.ndarray],
    codes: np.ndarray,
    latent: np.ndarray,
    noise: np.ndarray,
) -> np.ndarray:
    """A ``hamiltonian_step`` of each, and its acceptance. Every case has a weight of 1.

    ``state`` is the angles, the flat coefficients and the effects.
    """
    (angles, coefficients, effects), weights = state, np.ones(len(codes))
    acceptances = np.empty(len(angles))
    for at, variable in enumerate(flat.variables):
        a, b = flat.starts[at], flat.starts[at + 1]
        width = wiring.outputs[variable + 1] - wiring.outputs[variable]
        contrasts = flat.contrasts[a[3] : b[3]].reshape(-1, width)
        own = coefficients[a[4] : b[4]].reshape(len(contrasts), -1)
        expansion = Expansion(
            variable,
            flat.terms[a[0] : b[0]].reshape(-1, 5),
            flat.bases[a[1] : b[1]],
            flat.slopes[a[2] : b[2]].reshape(2, (b[2] - a[2]) // 2),
            contrasts,
            flat.precisions[a[4] : b[4]].reshape(own.shape),
        )
        side = (b[5] - a[5]) // own.size
        roots = flat.roots[a[5] : b[5]].reshape(-1, side, side)
        table = effects[wiring.tables[variable] : wiring.tables[variable + 1]]
        normals = noise[a[4] + 2 * at : b[4] + 2 * at + 2]
        acceptances[at] = hamiltonian_step(
            wiring, expansion, roots, angles[at], 1.0, own, table, codes, latent, weights, normals
        )
    return acceptances
