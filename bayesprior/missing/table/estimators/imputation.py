"""Multiple imputation (Rubin 1987): draw the parameters, then the missing answers.

References
----------
Rubin (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ...data.cases import CODE, MISSING, distinct_rows
from ...data.imputing import Completion
from ...departures import Departure
from ...dirichlet import dirichlet_draws
from ..completion import Completer, chunks
from ..layout import Layout
from ..patterns import Patterns, mask_order


def imputation_draws(
    layout: Layout,
    departures: Sequence[Departure],
    mar: np.ndarray,
    values: Sequence[np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray:
    """For each of MAR's draws (draw, cell), impute once and draw from the completed table."""
    partial = layout.partial
    completer = Completer(layout, departures, partial)
    counts, draws = partial.counts.astype(np.int64), np.empty_like(mar)
    for chunk in chunks(len(mar), len(partial.cell) + layout.cells):
        filled = completer.shares(mar[chunk].T, [array[chunk] for array in values]).T.copy()
        for run in partial.runs:
            links = slice(partial.starts[run.start], partial.starts[run.stop])
            shares = filled[:, links].reshape(len(filled), run.stop - run.start, -1)
            filled[:, links] = rng.multinomial(counts[run], shares).reshape(len(filled), -1)
        completed = layout.rows(layout.known + partial.by_cell(filled.T).T)
        draws[chunk] = dirichlet_draws(completed, (), rng).reshape(len(filled), -1)
    return draws


def completions(
    layout: Layout,
    departures: Sequence[Departure],
    mar: np.ndarray,
    values: Sequence[np.ndarray],
    codes: np.ndarray,
    counts: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[Completion]:
    """Complete rows, whose codes are in the layout's order, once for each of MAR's draws."""
    (gaps,) = np.nonzero((codes == MISSING).any(axis=1))
    first, inverse = distinct_rows(codes[gaps], layout.shape)
    distinct = codes[gaps[first]]
    order = mask_order(distinct)
    patterns = Patterns.link(layout.shape, distinct[order], np.ones(len(order)))
    pattern = np.argsort(order)[inverse]
    completer = Completer(layout, departures, patterns)

    def filled(links: np.ndarray) -> np.ndarray:
        return np.stack(np.unravel_index(patterns.cell[links], layout.shape), axis=1)

    for copy, cells in enumerate(mar):
        shares = completer.shares(cells[:, None], [array[[copy]] for array in values])[:, 0]
        yield drawn_completion(codes, counts, gaps, pattern, patterns.starts, shares, filled, rng)


def drawn_completion(
    codes: np.ndarray,
    counts: np.ndarray,
    gaps: np.ndarray,
    pattern: np.ndarray,
    starts: np.ndarray,
    shares: np.ndarray,
    filled: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
) -> Completion:
    """Complete the rows at ``gaps``, each from the links of its ``pattern``.

    A pattern's links begin at ``starts``, and have these ``shares``. ``filled`` gives their codes.
    """
    whole, single = np.delete(np.arange(len(codes)), gaps), counts[gaps] <= 1
    # Each pattern's shares sum to 1, so pattern k owns the stretch from k to k + 1.
    own = pattern[single]
    found = np.searchsorted(shares.cumsum(), own + rng.random(len(own)), side="right")
    rows, links = [gaps[single]], [found.clip(starts[own], starts[own + 1] - 1)]
    sizes = [counts[gaps[single]]]
    for row, at in zip(gaps[~single], pattern[~single], strict=True):
        split = rng.multinomial(counts[row], shares[starts[at] : starts[at + 1]])
        (used,) = split.nonzero()
        rows.append(np.full(len(used), row))
        links.append(starts[at] + used)
        sizes.append(split[used])
    source = np.concatenate([whole, *rows])
    in_order = np.argsort(source, kind="stable")
    return Completion(
        source[in_order],
        np.vstack([codes[whole], filled(np.concatenate(links)).astype(CODE)])[in_order],
        np.concatenate([counts[whole], *sizes])[in_order],
    )
