from .costs import (
    CostContext as CostContext,
    Distance as Distance,
    bounds_of as bounds_of,
    fill_by_pairs as fill_by_pairs,
)
from .irm import SLACK as SLACK
from .rule import REGIONS_ALONE as REGIONS_ALONE, USUAL as USUAL, Rule as Rule
from .scorer import UNPRUNED as UNPRUNED, Flows as Flows, RegionScorer as RegionScorer, Scorer as Scorer
from .screening import take_images as take_images
from .signatures import AREA as AREA, VALUES as VALUES, WEIGHT as WEIGHT, Signatures as Signatures
from .vectors import (
    VECTOR as VECTOR,
    JoinedScorer as JoinedScorer,
    VectorScorer as VectorScorer,
    directions as directions,
    joined as joined,
    joined_matcher as joined_matcher,
    quantised as quantised,
)
