from .attribute_filters import conditions_of as conditions_of, meeting as meeting, why_unmet as why_unmet
from .box import PartScorer as PartScorer
from .browsing import browse as browse
from .conditions import Condition as Condition, parse_conditions as parse_conditions
from .folders import folders_matching as folders_matching
from .image import (
    image_or_key_query as image_or_key_query,
    image_query as image_query,
    key_query as key_query,
    row_query as row_query,
    stand_in_part as stand_in_part,
    stored_view as stored_view,
    vector_query as vector_query,
)
from .options import (
    DEFAULT_HITS as DEFAULT_HITS,
    FilterOptions as FilterOptions,
    MatchOptions as MatchOptions,
    OwnDistance as OwnDistance,
    RuleOptions as RuleOptions,
    SearchOptions as SearchOptions,
    VectorSearchOptions as VectorSearchOptions,
    Where as Where,
    from_text as from_text,
    search_options as search_options,
)
from .palette import Colours as Colours, palette_query as palette_query
from .query import Query as Query, Terms as Terms, make_rule as make_rule
from .stored import stored_queries as stored_queries
