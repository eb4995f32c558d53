"""The limits and thresholds of incomplete models, each with its reason."""

# Summing out discrete blanks

PROBES = 16
"""Points at which the terms are examined. A dependence that hides at all is caught later."""
LARGEST_COUNT = 2**30
"""A variable that can be this large is taken to have no limit."""
UNDERFLOW = -500.0
"""A support that ends at a lower log probability may only have been lost to rounding."""
COUNT_REACH, COUNT_MARGIN = 2, 10
"""A count is summed up to this multiple of the largest recorded one, plus the margin."""
MOST_AT_REACH = 1e-3
"""If a greater share of the blanks is drawn at the last count, the sum was cut too short."""
MOST_CONFIGURATIONS, MOST_SUMMED_ENTRIES = 1024, 5_000_000
"""Joint values of linked blanks, and those times the terms: a gradient then takes 0.1 s."""
MOST_COPIES = 32
"""Where a graph cannot be vectorised it is repeated, and PyTensor takes a minute over more."""

# The model of the indicators

INTERCEPT_SD, SLOPE_SD = 10.0, 5.0
"""Vague on the logit scale, so that the recorded rates of blanks decide even at extreme odds."""
MOST_GROUPS, LEAST_BLANKS_A_GROUP = 20, 5
"""More groups, or smaller ones, are units: no covariate, and in a summary only when named."""
MOST_COVARIATES = 60
"""With more, the user must choose: a logistic model would separate the blanks."""

# Moving draws to another posterior

LEAST_COMPLETIONS, MOST_DRAWS_A_COMPLETION = 1000, 4
"""Each completion costs a warm-up, and this many clear the gate whatever share is missing."""
CHEAP_COST = 12_000
"""Up to this ``Density.cost``, 4,000 gradients take under half a second: all draws are refitted."""
ROUNDS = ((2, 1), (2, 1), (4, 1), (4, 2), (8, 2), (16, 3), (32, 4), (64, 4))
"""Iterations and their length, in quarter periods. One of these forgets a Gaussian's start."""
MOST_LEAPFROG_STEPS = 48
"""Bounds the cost of a posterior that will be refused in the end."""
LARGEST_STEP, TARGET_ACCEPTANCE = 1.1, 0.85
"""The first step is that over the fourth root of the dimension (Beskos et al. 2013)."""
SOME_CHAINS = 128
"""Those that stand for all: they give a mean to a tenth of an sd, and a variance to 12%."""
LEAST_TRAVEL = 0.7
"""A round must carry a chain this share of the squared distance between independent draws."""
DRIFT_ERRORS = 1.5
"""Standard errors of drift allowed beyond the largest that chance is expected to give."""
MOST_STUCK = 0.005
"""The share of chains that may never have moved."""
MOST_DENSE, DENSE_PART, LEAST_HESSIANS = 300, 60, 8
"""Coordinates with a dense metric, its part in a larger model, and the Hessians averaged."""
COMPILING_PATIENCE = 3
"""These graphs take longer to compile than most, so NumPy first gets several times its budget."""

# Grids, tipping points and bounds

QUANTILES = 1000
"""They stand for a posterior on a grid, so a probability is known to 0.001."""
DRAWS_A_NODE_COMPLETION = 10
"""A node only has to show the change from MAR, which common random numbers make nearly exact."""
MOST_NODES = 400
"""Each is a fit, so this is some minutes."""
INTERPOLATION_ERRORS = (0.08, 0.06)
"""In the mean and the sd, in sds: about three Monte Carlo errors of a fit."""
MOST_ENTRIES = 60
"""Entries of a target. Each is a panel of a plot, and two searches for bounds."""
RADII = (0.5, 1, 2, 4, 8, 16)
"""How far a tipping point is sought, in sds of the recorded values. Log odds for each sd stop two
short, where every blank is already at an extreme."""
TRIED_VALUES = 9
"""Values across its range that each blank may take: a covariate's extreme can lie inside."""
INFLUENCE_DRAWS, SEARCH_STEPS = 8, 16
"""Draws that influences are averaged over, and the refits and smallest steps of one bound."""
