"""The junction trees of many patterns at once: their probabilities, counts and completions."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
from scipy import sparse

from ....core.threads import in_threads
from ...data.cases import MISSING, strides
from ...data.limits import chunks
from ..structure import Structure
from . import expectation, sampling
from .compiler import CliqueBlock, Factors, compile_block
from .elimination import elimination_order
from .schedule import MessageSchedule
from .tuning import CHUNK_CELLS


class JunctionTree:
    """Patterns of answers, compiled once for any values of the tables.

    Parameters
    ----------
    codes : ndarray (pattern, node)
    complete : bool
        Whether every blank is to be filled. Otherwise blanks with no observed descendant are
        skipped: they leave the likelihood as it is, and counting them only slows EM and Gibbs.
    tilts : sequence of scopes
        Further factors, whose cells (at most 1) follow those of the tables. Each applies where the
        last variable of its scope is blank. They need ``complete``.
    """

    def __init__(
        self,
        structure: Structure,
        codes: np.ndarray,
        *,
        complete: bool = False,
        tilts: Sequence[Sequence[int]] = (),
    ) -> None:
        self.structure = structure
        shape = np.array(structure.shape)
        self.codes = np.array(codes, dtype=np.int16, order="C")
        self.codes[:, shape == 1] = 0
        order, factors, cells = self._factors(complete, tilts)
        blocks: list[CliqueBlock] = []
        self._pattern_blocks = [0]
        while (done := self._pattern_blocks[-1]) < len(codes):
            blocks.append(
                compile_block(self.codes[done:], shape, order, factors, cells, not complete)
            )
            self._pattern_blocks.append(done + blocks[-1].patterns)
        self.schedule, self.terms = _link(blocks, max(structure.shape))

    def _factors(
        self, complete: bool, tilts: Sequence[Sequence[int]]
    ) -> tuple[np.ndarray, Factors, int]:
        structure = self.structure
        unknown = self.codes.min(axis=0) == MISSING
        needed = structure.ancestral(np.flatnonzero(complete | (self.codes.max(axis=0) > MISSING)))
        nodes = [node for node in reversed(structure.order) if node in needed]
        scopes = [*(structure.families[node] for node in nodes), *tilts]
        order = elimination_order(structure, ([v for v in scope if unknown[v]] for scope in scopes))
        rank = {variable: place for place, variable in enumerate(order)}
        members: list[tuple[int, int]] = []
        for scope in scopes:
            steps = strides([structure.shape[member] for member in scope])
            members += sorted(zip(scope, steps, strict=True), key=lambda m: rank.get(m[0], 0))
        tilt_sizes = [np.prod([structure.shape[member] for member in scope]) for scope in tilts]
        *tilt_starts, cells = np.cumsum([structure.size, *tilt_sizes])
        factors = Factors(
            len(nodes),
            _integers(scope[-1] for scope in scopes),
            _integers([*structure.offsets[nodes], *tilt_starts]),
            _offsets(map(len, scopes)),
            _integers(member for member, _ in members),
            _integers(stride for _, stride in members),
        )
        return _integers(order), factors, int(cells)

    @property
    def blocks(self) -> int:
        return len(self.schedule.root_blocks) - 1

    def at_roots(self, counts: np.ndarray) -> np.ndarray:
        """The cases at each root, given those of each pattern."""
        return self._terms_by_root @ np.asarray(counts, dtype=float)

    @cached_property
    def _terms_by_root(self) -> sparse.csc_array:
        return self.terms.T

    def log_probabilities(self, draws: np.ndarray) -> np.ndarray:
        """The log probability (draw, pattern) of each pattern under each draw of the cells."""

        def of_batch(some: slice) -> np.ndarray:
            batch = np.array(draws[some], order="C")
            return (self.terms @ expectation.log_roots(self.schedule, batch).T).T

        batches = chunks(len(draws), len(self.schedule.roots))
        return np.concatenate(in_threads(of_batch, batches, None))

    def expect(
        self, cells: np.ndarray, cases: np.ndarray, cores: int | None = None
    ) -> tuple[float, np.ndarray]:
        """The log likelihood and each cell's expected count, with ``cases`` at the roots."""
        by_block = in_threads(
            lambda block: expectation.expect(self.schedule, block, block + 1, cells, cases),
            range(self.blocks),
            cores,
        )
        log_likelihoods, counts = zip(*by_block, strict=True)
        return sum(log_likelihoods), np.sum(counts, axis=0)

    def draw_cases(
        self, cells: np.ndarray, patterns: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """One completion (case, node) for each entry of ``patterns``."""
        codes = self.codes[patterns]
        blocks = np.searchsorted(self._pattern_blocks, patterns, side="right") - 1
        for block in np.unique(blocks):
            chosen = blocks == block
            terms, filled = self.terms[patterns[chosen]], codes[chosen]
            offsets, roots = terms.indptr.astype(np.int64), terms.indices.astype(np.int64)
            sampling.draw_cases(self.schedule, block, cells, offsets, roots, filled, rng)
            codes[chosen] = filled
        return codes


def _link(blocks: list[CliqueBlock], most_levels: int) -> tuple[MessageSchedule, sparse.csr_array]:
    """Join blocks into a schedule, and a matrix (pattern, root) of which roots each pattern has."""
    roots: list[np.ndarray] = []
    for block in blocks:
        used = np.zeros(block.values, dtype=bool)
        used[block.terms] = True
        block.terms[:] = (np.cumsum(used, dtype=np.int32) + (sum(map(len, roots)) - 1))[block.terms]
        roots.append(np.flatnonzero(used).astype(np.uint32))
    block_starts = _offsets(len(block.records) for block in blocks)
    schedule = MessageSchedule(
        np.concatenate([block.records for block in blocks]),
        np.concatenate([block.layouts for block in blocks]),
        _offsets(len(block.layouts) for block in blocks),
        np.concatenate([b.record_starts + at for b, at in zip(blocks, block_starts, strict=False)]),
        _offsets(len(block.record_starts) for block in blocks),
        np.concatenate(roots),
        _offsets(map(len, roots)),
        _integers([max(block.values for block in blocks), max(most_levels, CHUNK_CELLS)]),
    )
    terms = np.concatenate([block.terms for block in blocks])
    starts = np.cumsum(np.concatenate([[0], *(block.term_counts for block in blocks)]))
    matrix = sparse.csr_array(
        (
            np.ones(len(terms), np.int8),
            terms,
            starts.astype(sparse.get_index_dtype(maxval=starts[-1])),
        ),
        shape=(len(starts) - 1, len(schedule.roots)),
    )
    return schedule, matrix


def _integers(values: Iterable[int]) -> np.ndarray:
    return np.fromiter(values, dtype=np.int64)


def _offsets(sizes: Iterable[int]) -> np.ndarray:
    return np.cumsum(_integers([0, *sizes]))
