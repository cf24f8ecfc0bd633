from .checking import check_boxes as check_boxes, check_searches as check_searches
from .collection import Collection as Collection, collection_of as collection_of, open as open
from .copies import MOST_COPIES as MOST_COPIES, Copies as Copies, Copy as Copy
from .expand import expanded as expanded
from .explanation import Explanation as Explanation
from .follow import Follower as Follower, edition_of as edition_of, newest_snapshot as newest_snapshot
from .picking import picker as picker
from .ranking import dynamic_threshold as dynamic_threshold, rerank as rerank
from .results import Hit as Hit, Hits as Hits
from .standalone import distance as distance, segment as segment
from .tabling import neighbours_of as neighbours_of
