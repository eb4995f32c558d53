"""The thresholds of the learnt prior and of the linearised fit, each with its reason."""

import numpy as np

# The learnt prior.

MOST_STRENGTH = 20.0
"""The most cases that a regression is worth in one row, so that a filled row speaks for itself."""

STRENGTHS = np.geomspace(MOST_STRENGTH, 0.25, 14)
"""Those that the evidence chooses among."""

STRENGTH_PRIOR_POWERS = (0.25, 3.0)
"""The strength's prior is a power of it, from the first to the second as more cases are alone
in their rows. A chance pair of like answers must not set thousands of such rows free."""

FILLED_ROW = 4 * MOST_STRENGTH
"""From here on a regression could move a row by a small part of its sd at most."""

FILLED_CELL = 10
"""From here on it hardly matters where a single pseudo-count is spread."""

INTERCEPT_VARIANCE = 25.0
"""Wide enough for a share of one in a million, and keeps an unchosen level's logit finite."""

FIRST_VARIANCE = 0.5
"""Where the search for a term's variance starts: odds ratios of about 3."""

TYPICAL_VARIANCE = 0.1
"""Counts as one more coefficient of each term, so that a weak effect is shrunk, never dropped."""

TRIED_VARIANCES = np.array([0.02, 0.1, 0.5, 2.5])
"""Those at which an interaction's evidence is screened."""

LEAST_GAINS = {2: 1.0, 3: 3.0}
"""Nats that admit an interaction of so many variables. Idle pairs pass one time in twenty."""

FEW_CANDIDATES = 30
"""With more, the gain must also pay for the search, or idle terms would crowd the regression."""

PROPENSITY_STEP = 0.5
"""The width of a class of propensity, in logits. Within it little confounding is left."""

PROPENSITY_CLASSES = 9
"""They reach odds of 7 times the mean, and a seventh of it."""

LEAST_PROPENSITY_SD = 0.2
"""In logits. Idle predictors alone give nearly as much."""

MOST_TRIPLES = 500
"""With more, three-way terms cost more to screen than the rest of the fit."""

MOST_ADMITTED = 6
"""Interactions added at once. They overlap, so the next are screened after refitting."""

MOST_COEFFICIENTS = 2500
"""The information matrix is factorised many times. A main effect past this is left out."""

MOST_COEFFICIENTS_WITH_INTERACTIONS = 700
"""Past this the remainder, not another term, takes up what the regression misses."""

LEARNING_ROUNDS = 3
"""Of fitting the variances and screening interactions. More seldom admit anything."""

VARIANCE_UPDATES = 5
"""MacKay's updates settle to a few percent in as many steps."""

# Solving.

LONGEST_STEP = 2.0
"""On the log scale. A quadratic approximation is worthless further out."""

STALE_DRIFT = 1.0
"""A logit that has moved this far may have changed its row's information by a factor of e."""

MOST_EM_STEPS = 3000
"""Accelerated EM needs tens of steps, so thousands mean that the data settle next to nothing."""

EM_TOLERANCE = 1e-6
"""A step, in standard errors of a cell. Leaves 1e-4 of one if 99% of the information is missing."""

ROUGH_TOLERANCE = 0.02
"""The same, for an estimate that only serves to learn the prior or to impute one copy."""

MOST_REMEMBERED_STEPS = 12
"""By Anderson's acceleration. Older steps describe a place that the iteration has left."""

MOST_SOLVER_STEPS = 500
"""Conjugate gradients need about the root of 1 / (the observed share of the information)."""

SOLVER_TOLERANCE = 1e-4
"""Relative. An sd is never reported to more digits."""

MOST_DENSE_CELLS = 3000
"""Up to here, a factorised matrix is quicker than iterating for hundreds of directions."""

NUMBERS_AT_ONCE = 4_000_000
"""32 MB a temporary array."""

# Draws.

NOISE_GROUPS = 1024
"""More sources of noise are merged at random into this many, which moves an sd by about 2%."""

FEWEST_CLUSTERS = 4
"""A subgroup in fewer clusters shows too little of how clusters differ to give its variance."""

MOST_EXACT_POINTS = 64
"""More sets of odds or shares are interpolated."""

NODES_ON_A_LINE = 25
"""A cubic spline through these is within 1e-4 over odds from 0.01 to 100."""

NODES_ON_A_SURFACE = 121
"""The same, to 1e-3, for two or more odds that vary."""

NODES_FOR_A_PRIOR = 12
"""For each uncertain value. A prior is narrower than a grid, and its draws are noisy anyway."""

MOST_ANSWER_WORK = 2_000_000_000
"""Entries of a query times the numbers behind each: several minutes."""

SAMPLING_DIRECTIONS = 512
"""As ``NOISE_GROUPS``, for a network's tables. Each is a pass over the data. Sds move by 3%."""

COEFFICIENT_DIRECTIONS = 128
"""The same for the coefficients' prior, which is a small part of most variances."""

ROW_DIRECTIONS = 64
"""The same for the rows' priors. A row's variance from these is nearly all from its own."""
