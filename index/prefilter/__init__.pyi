from .balance import reach_under as reach_under, rules_of as rules_of
from .boxes import box_estimates as box_estimates, is_estimable as is_estimable, words_of as words_of
from .calibration import choose as choose, first_reach as first_reach, needs as needs
from .index import Prefilter as Prefilter, prefilter_under as prefilter_under
from .model import Model as Model
from .sampling import (
    calibration_queries as calibration_queries,
    check_queries as check_queries,
    topped_up as topped_up,
    uncrowded as uncrowded,
)
from .truth import Neighbours as Neighbours, neighbours_among as neighbours_among, true_neighbours as true_neighbours
from .widening import (
    FEWEST_SCORED as FEWEST_SCORED,
    TOP as TOP,
    are_enough as are_enough,
    wanted as wanted,
    watched_among as watched_among,
)
from .words import Tree as Tree, has_words as has_words
