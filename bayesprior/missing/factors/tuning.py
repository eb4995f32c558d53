"""The constants of the learnt prior and the thresholds of the engine, each with its reason."""

import numpy as np

# The learnt prior.

WIDE_VARIANCE = 2.5
"""Of an effect that is hardly shrunk: a log odds ratio between two levels then has an sd of 3."""

INTERCEPT_VARIANCE = 25.0
"""Wide enough for a share of one in a million, and keeps an unchosen level's logit finite."""

FEW_LEVELS = 4
"""A factor with more is pooled. It keeps a share of the wide variance that soon falls to 0."""

TYPICAL_VARIANCE = 0.1
"""Where a learnt variance starts. It counts as one more effect, so that none is pooled away."""

NUMERIC_UNITS = (3**0.5 / np.pi, 0.3)
"""Of a numeric answer's mean, in normal scores, and of its log sd. The first is a logit's worth, so
that the same priors serve. By the second, a typical effect changes the sd by a twentieth."""

TYPICAL_SPREAD_VARIANCE = 0.03
"""Where the variance of an effect on a log sd starts."""

KNOTS, MOST_BENDS = 7, 4
"""Of a numeric predictor's spline: enough for an S or a U, at little cost to a sweep."""

HEAVY_TAILS = 6.0
"""Past this kurtosis, a slope's least variance falls in proportion. It is stated for each sd, and
would otherwise send the blanks of a case that lies many sds out to the ends of their range."""

CASES_A_SLOPE = 4
"""With fewer answers, it soon falls too: so many wide slopes would fit them all exactly."""

CURVE_PRICE = 4.0
"""A bend, or an effect on an sd, fades unless it fits this many times as well as chance would. It
decides the blanks far out, where a chance one does harm."""

MEAN_SCALE = 4.0
"""Logits for each unit of a share near one half: the scale of the levels' means as predictors."""

STRENGTHS = np.geomspace(20, 0.25, 14)
"""The cases that a regression may be worth in a row. So few that a filled row speaks for itself."""

STRENGTH_PRIOR_POWERS = (0.25, 3.0)
"""The strength's prior is a power of it, from the first to the second as more cases are alone
in their rows. A chance pair of like answers must not set thousands of such rows free."""

INTERACTION_ORDERS = (2, 3, 0)
"""The most variables in the interactions that each round of learning screens. A true pair also
shows in every triple that holds it, so pairs go first."""

LONG_TAIL = 0.6
"""With it, the best of n idle products of numbers must pass about 1.5 log n + 2 in chi-square."""

MOST_TRIPLES = 500
"""With more, three-way terms cost more to screen than the rest of the fit."""

MOST_COEFFICIENTS, MOST_COEFFICIENTS_WITH_INTERACTIONS = 2500, 700
"""The information is inverted several times. A term past these is left to the rows' cases."""

# Solving.

LONGEST_STEP = 2.0
"""On the log scale. A quadratic approximation is worthless further out."""

EM_TOLERANCE, ROUGH_TOLERANCE = 1e-6, 0.02
"""A step, in standard errors of a cell: for an estimate, and to learn a prior or impute a copy."""

MOST_REMEMBERED_STEPS = 12
"""By Anderson's acceleration. Older steps describe a place that the iteration has left."""

SOLVER_TOLERANCE = 1e-4
"""Relative. An sd is never reported to more digits."""

LEAST_KEPT_INFORMATION, FEW_MOVED_COUNTS = 0.1, 25
"""A direction keeps this share of its information if it moves so few counts, about those of one or
two cases. The sds then agree with the bootstrap's."""

MOST_DENSE_CELLS = 3000
"""Up to here, a factorised matrix is quicker than iterating for hundreds of directions."""

MOST_ANSWER_WORK = 2_000_000_000
"""Entries of a query times the numbers behind each: minutes. From a twentieth, it is probed."""

PROBING_GAP = 0.1
"""Between two estimates of a variance. The worst of a thousand sds is then right to about 2%."""

# Drawing.

NOISE_GROUPS = 512
"""More sources of noise are merged into this many, which moves a correlation by about 0.04."""

FEWEST_CHECKED_DRAWS = 50
"""With fewer, R-hat and the effective sample size are mostly noise."""

WARM_UP = 200
"""Sweeps of data augmentation before any draw is kept. R-hat shows if they are too few."""

THINNINGS = (1, 2, 4, 8, 16, 32, 64, 128)
"""They double, so that each attempt keeps half of the draws before it."""

MOST_CASES_DRAWN_SINGLY = 5
"""Up to here, a uniform draw for each case costs less than a binomial draw for each level."""
