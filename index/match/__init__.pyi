from .costs import (
    CostContext as CostContext,
    Distance as Distance,
    SiftingFill as SiftingFill,
    fill_by_pairs as fill_by_pairs,
)
from .irm import SLACK as SLACK
from .rule import REGIONS_ALONE as REGIONS_ALONE, USUAL as USUAL, Rule as Rule
from .scorer import (
    UNPRUNED as UNPRUNED,
    Flows as Flows,
    RegionScorer as RegionScorer,
    Scorer as Scorer,
    works_in_place as works_in_place,
)
from .signatures import (
    AREA as AREA,
    VALUES as VALUES,
    WEIGHT as WEIGHT,
    Scattered as Scattered,
    Signatures as Signatures,
)
from .vectors import (
    VECTOR as VECTOR,
    JoinedScorer as JoinedScorer,
    VectorScorer as VectorScorer,
    directions as directions,
    joined as joined,
    joined_matcher as joined_matcher,
    quantised as quantised,
)
