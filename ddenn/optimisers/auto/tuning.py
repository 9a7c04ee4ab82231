"""The tuning constants of the default search, with a class for each of its parts.

They were chosen on instances 1 to 5 of BBOB. Lengths are in the coordinates of the `Box`, where each variable's range
is 1. Constants of published formulas stand beside those formulas.

A change here changes the points that a run asks for. A paused search then goes on from its record as a warm start.
"""

URGENT = 30.0  # the priority of a part that expects to improve the best point within a few rounds
COSTLY_GRADIENT = 30  # real variables, from which finite differences take several rounds of the usual size
MANY_VARIABLES = 300  # past this, the time to compute a quasi-Newton step outgrows that of cheap evaluations


class Priority:
    """Parts get evaluations in proportion to their priorities."""

    SHADE = 0.6
    SHADE_FOR_INTEGERS = 3.0  # is added in proportion to the share of variables that are integers
    SHADE_UNDER_NOISE = 0.25  # lucky parents hold it back
    CMA = 2.0
    LOCAL_CMA = 0.5
    FIRST_QUASI_NEWTON = URGENT
    LATER_QUASI_NEWTON = 1.0
    LEADING_QUASI_NEWTON = 5.0  # a later local search, while it has the best point
    SLOW_QUASI_NEWTON = 0.7  # any local search that has taken too many iterations
    SEPARABLE = 3 * URGENT
    IDLE_SEPARABLE = 1.0
    SURROGATE = 3.0
    LARGE_SCALE = URGENT
    IDLE_LARGE_SCALE = 2.0
    HILL_CLIMBER = URGENT
    IDLE_HILL_CLIMBER = 1.0
    ASYNCHRONOUS_RACE = 0.6  # gives it about three evaluations in sixteen

    REWARD = 3.0  # multiplies the priority of the part that last improved the best point
    REWARD_LASTS = 1.25  # until the evaluations of the run have grown by this factor
    MIN_REWARDED_GAIN = 1e-11  # relative to the error
    HALVED_AFTER = 15  # restarts, after which a local search has half its priority


class Rounds:
    """The size of a round, unless `parallel` is larger."""

    MAX_POINTS = 1024
    MAX_VALUES = 2**22  # points times variables


class Unbounded:
    """The region around the start point that stands in for the range of a variable without bounds."""

    STEPS = 10.0  # its width, in multiples of the given `step`
    MAGNITUDES = 4.0  # or else in multiples of the start point's magnitude
    MIN_MAGNITUDE = 1e-3  # relative to the root mean square, since too wide a region is mended sooner than too narrow


class Retries:
    """Further tries of points that could not be scored."""

    NUDGES = (1e-12, 2e-12)  # the distance of each try from the one before
    MAX_FAILED_RETRIES = 8  # beyond the number that have succeeded


class Stragglers:
    """Copies of points whose evaluation is late, in an asynchronous run."""

    MAX_COPIES = 4  # of one point
    INITIAL_CREDIT = 32  # copies that may be made before any has paid off
    MAX_CREDIT = 128  # that points can earn
    CREDIT_PER_WIN = 12  # for a copy that ends before its original
    CREDIT_PER_POINT = 0.02  # lets copying resume if the run times change their nature


class Repeats:
    """Moving a point that has been scored before to a new one nearby."""

    MAX_REMEMBERED = 2**21  # points; past this they are forgotten, and the engine still answers those that it knows
    RANDOM_MOVES = 6  # before a finite space is walked through in order
    MIN_REAL_MOVE = 1e-9


class Convergence:
    """The tests by which SHADE and CMA-ES restart."""

    RELATIVE_TOLERANCE = 1e-12  # errors that are this close count as equal
    COLLAPSE = 1e-8  # a search that has shrunk by this factor, and is still behind the best point, restarts


class Jitter:
    """The response to noise in the objective's last digits. Sizes are in standard deviations of that noise."""

    SAMPLES = 8  # the latest repeated points, from which the noise is estimated
    FAVOUR_RELATIVE = 1.1  # noise is taken to follow the error, unless constant noise fits better by this factor
    SIGNIFICANT = 4.0  # errors that differ by less count as equal
    POPULATION_RANGE = 6.0  # a population whose errors span less has converged
    RISE = 8.0  # the least that curvature adds to a finite difference
    FIRST_RISE = 30.0  # the same for the first differences, if the curvature matches the objective's range
    MAX_DIFFERENCE = 0.1  # takes the place of QuasiNewton.MAX_DIFFERENCE
    CENTRAL_GAIN = 300.0  # differences are central once a step is expected to gain less
    MIN_GAIN = 1.0  # a local search has converged when it expects to gain less


class SHADE:
    """The differential evolution."""

    MIN_POPULATION = 16
    MAX_POPULATION = 512
    MEMBERS_PER_REAL = 4  # in the first population; an integer adds one member
    MAX_VALUES = 2**23  # members times variables, unless the least population has more
    P_BEST = 0.11  # the share of the members towards which mutants move
    ARCHIVE_RATE = 2  # beaten parents that are kept as donors, for each member
    MAX_ROTATED = 50  # variables; past this, too few members show the population's principal axes
    NEW_CHOICE = 0.3  # the chance that a choice on which two donors differ is drawn anew
    PATIENCE = 20  # generations without a gain, before a restart
    HOPELESS = 0.01  # it restarts if its errors differ by less than this share of its gap to the best point


class CMA:
    """The global and the local CMA-ES."""

    INITIAL_SIGMA = 0.2  # it is half as large from a start point, and under noise, where it shrinks slowly
    MAX_DEVIATION = 0.5  # of any variable
    MAX_FULL_COVARIANCE = 100  # variables; past this, the covariance matrix is diagonal
    MIN_EIGENVALUE = 1e-16  # relative to the largest
    MAX_POPULATION = 1024
    MAX_VALUES = 2**22  # points of a generation times variables
    POPULATION_GROWTH = 3  # at each restart
    PLATEAU_GROWTH = 1.4  # multiplies sigma when three quarters of a generation have the same error
    PROGRESS_WINDOW = 20  # evaluations for each variable, over which progress is judged
    HOPELESS = 1e-3  # as for SHADE

    NOISY_WINDOW = 10  # generations in each of the two spans that are compared under noise
    CLEAR_PROGRESS = 0.7  # the share of pairs of those generations in which the later must be the better
    NOISY_GENERATIONS = 70  # the population doubles only once the run could have paid for this many generations

    LOCAL_START = 300  # evaluations for each variable, before the local CMA-ES begins
    LOCAL_MIN_SIGMA = 0.02  # relative to INITIAL_SIGMA


class QuasiNewton:
    """The local search by BFGS."""

    MIN_CANDIDATES = 4  # random points, of which the best is the start of a local search
    MAX_CANDIDATES = 16

    FIRST_DIFFERENCE = 0.003  # the step of the finite differences that give the first curvatures
    MAX_DIFFERENCE = 0.01
    RISE = 5e-5  # what curvature may add to a finite difference, relative to the expected gain of the step
    RISE_GROWTH = 100.0  # after a failed line search, in case rounding hid the gradient
    MAX_FAILURES = 2  # line searches

    MIN_CURVATURE = 1e-6  # of the first Hessian, relative to the greatest
    BOLDNESS = 2.0  # divides the first Hessian, since BFGS mends too low a curvature sooner than too high a one
    MIN_SELF_SCALING = 0.15  # the least factor by which one update scales the Hessian

    INITIAL_RADIUS = 0.1  # limits the change of any variable in a step
    RADIUS_GROWTH = 2.0  # how much longer than the last a step may be
    LENGTHS = (1, 0.4, 2.5, 0.1, 7, 20)  # multiples of the step, in the order in which a round has room for them
    BACKTRACKING = 0.3  # the ratio of the shorter lengths that are tried if none of those gains
    BACKTRACKING_POINTS = 6
    FULL_STEP_GAIN = 0.3  # with this share of the best length's gain, the full step is taken, for its known gradient
    MIN_GRID = 8  # the least `parallel` at which a line search scores a grid of lengths in one round
    GRID_RANGE = (0.05, 10.0)
    MAX_LINE_POINTS = 8  # of a line search that takes one point at a time
    LINE_TOLERANCE = 0.2  # it ends when the next length is this near to the best, relatively
    MAX_EXTRAPOLATION = 10.0  # the factor by which one length may differ from those before it

    SLOW_AFTER = 12  # iterations for each variable; a function that needs more does not suit BFGS
    ABANDON = 0.02  # a local search ends when three steps have closed less than this share of its gap to the best
    SAME_BASIN = 1e-4  # or when it comes this near to a better point
    WASTED_RESTART = 10  # one that ends at once counts as this many restarts, since gradients say little here


class Separable:
    """The search along all variables at once."""

    MAX_SWEEPS = 300
    PATIENCE = 30  # sweeps without a gain, after which it is no longer urgent
    MAX_IDLE_SWEEPS = 90
    TARGET_DEPTH = 1e-2  # how far below the best value STEP hopes to get, relative to the median excess
    MAX_PLATEAU = 0.03  # equal errors that are this close together are taken for one flat step
    MISMATCH = 1e-3  # the share of a predicted change by which a sum may miss it
    ROUNDING = 2e-5  # relative to the error; this much may be lost where a program prints six digits


class Surrogate:
    """The quadratic that is fitted to the best points."""

    MIN_POINTS_PER_TERM = 1.8
    MAX_POINTS_PER_TERM = 3
    CELL = 0.01  # only the best point of each such cell counts, or finite differences would fill the fit
    RETRY_AFTER = 1.1  # with too little to fit, it waits until the evaluations have grown by this factor
    CANDIDATES = 128  # allowed points that are drawn around the model's minimum
    PROPOSED = 8  # the best of those, which are scored


class LargeScale:
    """The evolution strategy for many real variables. Its *scale* is the root mean square of the mean's entries.

    These were chosen on spheres, ellipsoids and small networks with about 1,500 variables.
    """

    GENERATION = 16  # points, unless `parallel` is more
    INITIAL_SIGMA = 0.1  # relative to the scale
    MAX_SIGMA = 0.3  # relative to the scale
    MAX_STEP = 0.1  # the root mean square of a step of the mean, relative to the scale
    HEADROOM = 3.5  # the least scale, relative to the start's; it lets sigma grow as large as the start itself
    SCALE_OF_ZERO = 0.05  # the least scale, if the search starts from the origin

    TARGET_RATIO = 2.7  # of curvature to slope; a larger one smooths more over steps and noise
    USUAL_FAILURES = 12  # generations in a row with no sample that beats the mean; more count as a larger ratio
    FIRST_SHRINKING = 4.0  # divides sigma until the first sample is as good as the start
    SKEW = 0.6  # of the recombination weights
    SIGMA_SPEED = 0.1  # the change of sigma's logarithm in a generation, for a ratio of 0
    AVERAGED = 30  # generations, in the running average of the mean
    RATE_FACTOR = 1.083  # changes the learning rate in each generation
    MIN_RATE = 0.01

    LINEAR_GAIN = 0.5  # a step with this share of the predicted gain lifts the limits on sigma and on the step
    EXPANSION = 1.5  # by this factor
    MAX_EXPANSION = 1e6

    BOUND_MARGIN = 0.05  # within this distance of a bound, the coordinates are bent
    PATIENCE = 100  # generations without a gain, after which it is no longer urgent


class HillClimber:
    """The hill climber for many integers."""

    GENERATION = 16  # points, unless `parallel` is more
    TARGET_SUCCESS = 0.4  # moves change more variables while a larger share of them does no harm
    SPEED = 0.3  # of that adaptation


class Race:
    """The repeated scoring of the best points under noise."""

    RUNNERS = 3  # the champion and two challengers
    ROUND = 32  # points, unless `parallel` is more; longer rounds would give the champion too few samples
    MIN_HEATS = 2  # of the first race, since a young run cannot wait for more
    FULL_HEATS = 6  # the least of a later race
    EVALUATIONS_PER_HEAT = 150  # of the run, by which the first of these numbers grows to the second
    DURATION = 0.05  # a race lasts while the evaluations of the run grow by this share
