"""The thresholds of data augmentation, each with its reason."""

import numpy as np

# A numeric variable's latent Gaussian, in normal scores.

NARROW_BAND = 0.1
"""The chance of a narrower band is taken from the density at its middle."""

LOG_SD_RANGE = (-6.0, 2.0)
"""An sd of 0.002 is what the narrowest bands can show."""

TIGHT_SD, SHRINKING = 0.3, 0.1
"""With a smaller sd, a variable that others nearly determine keeps the scale of its values, since a
learnt one errs by more than that residual. It has not settled while its log falls by the second."""

MOST_SHRINKS = 40
"""Of a slice. Each about halves it, so it has long been within one band."""

JOINT_SHARE = 0.25
"""Of a model's sweeps, those that propose a case's blanks together. Its outcome rejects most."""

# Hamiltonian steps.

BLOCK = 120
"""Cases at a time, whose terms then stay in the processor's nearest caches."""

TURN = (0.45 * np.pi, 0.62 * np.pi)
"""Of a Gaussian's orbit. Past a quarter a draw overshoots, which offsets the blanks' pull."""

HALF_TURN_WORK = 300_000_000
"""Dearer sweeps take half the leaps. Five of them still leave a correlation of under 0.2."""

MOST_LEAPS, ACCEPTANCE = 16, 0.8
"""A longer path is cut short, and the gate asks for more sweeps. Leaps are tuned to the rate."""

# Chains.

WARM_UP = 12
"""Sweeps at least. A chain starts from EM's estimate, so they only tune and scatter it."""

FULL_RUN_WORK, LEAST_SHARE, FEWEST_DRAWS = 2_500_000, 0.1, 50
"""A dearer sweep than 2.5 ms gets a share of the draws that were asked for, and the gate decides if
that was enough. An answer's draws are as many as ever, since they follow from its moments."""

COPYING_CHAINS, SPACING = 2, 6
"""For imputed copies, and the sweeps between them. At half missing information, successive copies
are then correlated by under 0.02."""

EFFECTIVE_SHARE = 0.75
"""The effective draws that each copy needs, in the worst of dozens of noisy estimates."""

MOST_GATED_ENTRIES = 32
"""Of one answer, evenly spaced. They share their regressions, and so mix alike."""

TYPICAL_COMPLETIONS = 4
"""Of a pattern, in the few variables of one question. It sizes the batches of a grid."""

SETTLING_SWEEPS = 8
"""For a copy under odds or a bootstrap. A case's few blanks mix far faster than the regressions."""

# Learning the prior.

FIRST_SWEEPS, LEARNING_ROUNDS = 4, ((0, 1), (2, 3), (3, 3), (0, 3))
"""Sweeps, or a block of them, before the order is chosen. Then for each round, the most variables
in the interactions that it screens, and the sweeps that go before it."""

MOST_FIRST_SWEEPS, DRIFT = 60, 1.3
"""Blocks go on while some variable's blanks move by this multiple of the most that chance gives."""

LOG_ODDS_OF_VALUES = 6.0
"""That a variable is straight in a skewed one's values, and not in its log. They are long, since a
bow can turn the first line into the second, but no reversed regression can give the first."""

BLENDS = np.linspace(0, 0.98, 50)
"""The weights of the values, against the normal scores, that are tried for a variable's scale."""

GAIN_A_TERM, LEAST_ORDER_GAIN = 2.0, 3.0
"""Akaike's price of a term; and the log likelihood, beyond that, for which a variable is moved."""

MOST_LEARNT_FROM = 30_000
"""Cases. More would only add terms too weak to matter, and make every sweep dearer."""

LATENT_GRID, MIXED_CASES = np.linspace(-12, 12, 41), 200
"""The latent values at which a regression's shares are found, whose normal scores are nearly
linear in them, and the cases whose Gaussians are mixed."""

BOWS = np.outer([-1, 1], 1 - np.geomspace(0.99, 1e-3, 25)).ravel()
"""How near an end of the values the shifted logarithm's pole lies: at 1 it is there."""

SHIFT_PRICE = 0.9
"""The misfit that a shift must save, to be chosen over the plain values or their plain log."""

CHANCE_MISFIT, MOST_SCALE_GAP = 1.2, 2.0
"""The misfit passes the first about once in 50 on the true scale. It could miss one wild value, so
no cutpoint strays further than the second from where the data put it."""

MOST_WHOLE, HEAPED = 300, 0.35
"""The information has a block for each contrast, unless the coefficients are so few. Those of a
mean and an sd are apart anyway, unless one value holds this share of the cases."""

FADED_FREEDOM = 0.03
"""A bend or interaction with fewer degrees of freedom is left out until residuals call for it."""

MOST_SCREENED_PAIRS = 40
"""Of more, only those whose residuals are largest get the full test."""

MOST_NEWTON_STEPS, NEWTON_GAIN = 30, 0.05
"""A fit stops once a step promises less log density, since the data are about to change."""

MOST_BLOCK_ENTRIES, MOST_COLUMNS = 12_500_000, 2_500
"""Of a regression's information, with a block for each contrast: 100 MB, inverted in seconds."""

MOST_GROUPS = 2_000
"""Strata or clusters as predictors, which leaves room for the other columns."""

THREADED_ENTRIES = 30_000
"""Cases times variables. With fewer, threads that learn would mostly wait for the interpreter."""

SHARED_ROWS = 0.02
"""If fewer cases share a row, urns would move a thousandth of the blanks, and are left out."""
