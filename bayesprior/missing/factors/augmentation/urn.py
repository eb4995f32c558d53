"""The cases in each row of a categorical variable's predictors, as Pólya urns in a hash table.

With a row's Dirichlet shares integrated out, a case takes level k with the chance
(n_k + A m_k) / (N + A), where n counts the row's other cases and m is the regression's.
"""

from typing import NamedTuple

import numpy as np

from ....core.jit import compiled, compiled_loop, inlined
from .likelihood import Wiring


class Urns(NamedTuple):
    """A row's key is the sum of its levels' ``salts``, and a cell's key is its own row's plus 1.

    Attributes
    ----------
    strengths : ndarray (variable,)
        The cases that each regression is worth in a row, or 0 if it has no rows.
    keys, sums : ndarray (slot,) and (slot, 2)
        The sums are those of the weights, and of their squares.
    """

    strengths: np.ndarray
    salts: np.ndarray
    keys: np.ndarray
    sums: np.ndarray


@inlined
def slot_of(keys: np.ndarray, key: int) -> int:
    """The key's own, or else an empty one."""
    slot = key & (len(keys) - 1)
    while keys[slot] != key and keys[slot]:
        slot = (slot + 1) & (len(keys) - 1)
    return slot


@inlined
def shrunk(keys: np.ndarray, sums: np.ndarray, row: int, cell: int, a: float, m: float) -> float:
    """The chance of a cell in a row, from the regression's ``m`` and its strength ``a``."""
    slot = slot_of(keys, row)
    cases = sums[slot, 0]
    if cases < 1e-9:
        return m
    a *= sums[slot, 1] / cases
    return (max(sums[slot_of(keys, cell + 1), 0], 0.0) + a * m) / (cases + a)


@compiled_loop
def count(
    urns: Urns, levels: np.ndarray, row: np.ndarray, first: int, last: int, w: float, square: float
) -> None:
    """Add a case to the urns of some variables, or with a negative weight take it out."""
    key = urns.salts[-1]
    for variable in range(last + 1):
        cell = key + urns.salts[levels[variable] + row[variable]]
        for own in range(2 * (variable >= first and urns.strengths[variable] > 0)):
            slot = slot_of(urns.keys, cell + 1 if own else key)
            urns.keys[slot] = cell + 1 if own else key
            urns.sums[slot, 0] += w
            urns.sums[slot, 1] += square
        key = cell


@compiled
def refill(
    urns: Urns, wiring: Wiring, codes: np.ndarray, reach: np.ndarray, mass: np.ndarray
) -> np.ndarray:
    """Count all the cases anew, and return the factors (variable, case) on their weights.

    The cases of a full row say less of the regression than as many that are apart (Williams 1982).
    """
    urns.keys[:], urns.sums[:] = 0, 0
    levels, weights = wiring.levels, np.empty((codes.shape[1], len(codes)))
    for case in range(len(codes)):
        count(urns, levels, codes[case], np.int64(0), reach[case], mass[case, 0], mass[case, 1])
    for case in range(len(codes)):
        key = urns.salts[-1]
        for variable in range(reach[case] + 1):
            weights[variable, case], strength = 1.0, urns.strengths[variable]
            if strength and mass[case, 0]:
                cases, squares = urns.sums[slot_of(urns.keys, key)]
                weights[variable, case] *= (strength + 1) / (cases * cases / squares + strength)
            key += urns.salts[levels[variable] + codes[case, variable]]
    return weights
