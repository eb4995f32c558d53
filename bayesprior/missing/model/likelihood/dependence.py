"""Which blank each term of a density depends on, by group testing."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np


class Colour(NamedTuple):
    """Blanks that share no term, and pairs of a term and the one of them that it depends on."""

    members: np.ndarray
    terms: np.ndarray
    blanks: np.ndarray


def colours(
    terms: Callable[[np.ndarray], np.ndarray],
    values: np.ndarray,
    others: np.ndarray,
    groups: list[np.ndarray],
) -> Iterator[Colour]:
    """Divide groups of blanks until no term depends on two of a group.

    ``terms`` takes values (probe, blank) to (probe, term), and a test changes some to ``others``.
    Changing the blanks whose position has some bit shows that bit of each term's blank.
    """
    start, waiting = terms(values), list(groups)

    def moved(chosen: np.ndarray) -> np.ndarray:
        changed = values.copy()
        changed[:, chosen] = others[:, chosen]
        now = terms(changed)
        return ((now != start) & np.isfinite(now) & np.isfinite(start)).any(axis=0)

    while waiting:
        group = waiting.pop()
        places = np.arange(max(1, (len(group) - 1).bit_length()))[:, None]
        bits = (np.arange(len(group)) >> places) & 1 == 1
        on, off = (np.array([moved(group[bit]) for bit in side]) for side in (bits, ~bits))
        if (shared := (on & off).sum(axis=1)).any():
            bit = bits[shared.argmax()]
            waiting += [group[bit], group[~bit]]
        else:
            (touched,) = (on | off).any(axis=0).nonzero()
            positions = (on[:, touched] << places).sum(axis=0)
            yield Colour(group, touched, group[positions.clip(max=len(group) - 1)])
