"""How a sweep's moves are shared out among the covariates' blanks."""

import numpy as np

from .. import policy


def scheduled_moves(history: np.ndarray, is_blank: np.ndarray) -> np.ndarray:
    """The moves (sweep, case, variable) of a cycle, from the blanks' values (chain, sweep, blank).

    They follow each blank's autocorrelation time, which is long where two blanks trade off. They
    also follow its variable's number of blanks, since a few hardly hold their regression back.
    """
    variances, jumps = history.var(axis=(0, 1)), (np.diff(history, axis=1) ** 2).mean(axis=(0, 1))
    counts, rates = is_blank.sum(axis=0), np.zeros(is_blank.shape)
    # (1 + r) / (1 - r), for a correlation r between one sweep and the next
    rates[is_blank] = np.clip(4 * variances / (jumps + 1e-300) - 1, 1, history.shape[1])
    rates *= np.maximum(counts / max(counts.max(), 1), policy.LEAST_BLANK_SHARE)
    rates *= policy.MOVES_A_BLANK * counts.sum() / (rates.sum() or 1)
    rates = rates.clip(1 / policy.CYCLE, policy.MOST_MOVES) * is_blank
    so_far = np.floor(np.multiply.outer(np.arange(policy.CYCLE + 1), rates) + 0.5)
    return np.diff(so_far, axis=0).astype(np.uint8)
