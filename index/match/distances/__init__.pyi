from .batches import Matcher as Matcher, saturating_matcher as saturating_matcher
from .euclidean import fill_euclidean as fill_euclidean, saturating as saturating
from .gaussian import GAUSSIAN_DISTANCES as GAUSSIAN_DISTANCES
from .moments import MOMENT_DISTANCES as MOMENT_DISTANCES
