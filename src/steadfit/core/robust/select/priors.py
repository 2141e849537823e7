"""The table of priors: all that the comparison rewards or charges for, and how much.

The unit is a share of the rows. A cost of 0.08 is repaid by explaining 8% of the rows that nothing else explains.
"""

# Coverage: the true curve has trusted rows nearly everywhere.
SATURATION = 5  # with 5, a cell with 30% of its rows trusted earns 83% of full coverage. Less favours local majorities
PER_ROW_CREDIT = 0.1  # the part of the term that simply counts trusted rows: more keeps second curves in the noise
CHANCE_COVERAGE = 0.15  # a cell with a smaller share trusted earns less still, since some junk lies near any curve
ONE_SIDED_HINT = 3.0  # with the hint `outliers`, SATURATION is multiplied by this and PER_ROW_CREDIT is divided by it

# Cliffs: the true curve seldom jumps. Higher costs reject longer blocks, and also longer stretches behind real jumps.
CLIFF_COST = 0.08  # of the lowest cliff
CLIFF_COST_PER_DOUBLING = 0.08  # times log2(1 + its height over the range of the curve)
MAX_CLIFF_COST = 0.21
FORBIDDEN_CLIFF_COST = 1.0  # of any cliff, if the hint `lipschitz` says that the curve has none
LONE_CLIFF_FACTOR = 0.5  # for a stretch that has a cliff at one end and rejoins the curve smoothly at the other
RIM_FACTOR = 1.3  # with several inputs, the rim around a region costs as much as so many cliffs along one input
MAX_RIM_COST_PER_ROW = 3.0  # times the region's share of the rows, so that a few rows decide nothing large

# Detours: the true curve does not leave and come back where other rows go straight on.
DETOUR_COST = 0.45  # times the share of the rows in that region: more bridges real peaks that have junk beneath them
MAX_DETOUR_SHARE = 0.35  # of the rows: a larger region is a part of the curve, and no detour
FULL_DETOUR_SUPPORT = 0.12  # the share of the region's rows that each path needs of its own, for the full cost
CAPPED_NOISE = 0.3  # a straight path whose noise falls to this share is a machine held at a limit, and earns nothing
LIMIT_COST = 0.5  # times its share of the rows, for ending on a level that the rival curve passes on its way to another
MAX_LIMIT_COST = 0.07  # it is under the cost of a cliff, so that a stuck value beyond a true plateau gains nothing
WIDESPREAD_SHARE = 0.2  # of the rows: a secondary curve with more runs throughout, so its rows are no straight path

# Likelihood, in log-likelihood per row, and the charges for a more complex model.
MAX_LOG_RATIO = 6.0  # the most that one row can bring: more lets a few rows in the tails decide
LINK_COST = 1.5  # of a link, over n: with less, chance picks one where effects might as well add
LINK_DOF_WORTH = 1.0  # along one input, a link gains at most this, over n, for each degree of freedom that it saves
SECONDARY_COST = 2.0  # of each secondary curve, times log(n) / n as in BIC: less splits skewed noise in two
PLAIN_NOISE_COST = 0.8  # of each row that a plain noise rejects: less takes honest tails and noisy places for junk
ONE_SIDED_COST = 1.0  # more for each of those on one side that none on the other balances, as in skewed noise
ADAPTIVE_DOF_COST = 0.3  # against a Matern field, of each degree of freedom: a stiffness that varies is fitted too
SECONDARY_ROW_COST = 0.05  # of each trusted row that a secondary curve takes over: no noise law in the library is exact
# A curve that runs close beside the main one is what an omitted input looks like, such as weekdays and weekends.
PARALLEL_ROW_COST = 0.8  # more for each row of such a curve: less rejects honest groups, and more keeps small offsets
PARALLEL_DISTANCES = (4.5, 6.0)  # in noise scales: that cost falls to 0 between these
MINORITY_DISTANCES = (3.2, 3.7)  # the same for a curve with few rows, which is more likely a fault than a group
MINORITY_SHARES = (0.15, 0.25)  # of the rows: between these, a curve goes from few rows to many
PARALLEL_GAIN = 0.25  # how far from 1 its gain may be
