from .copying import (
    SHARD_ROWS as SHARD_ROWS,
    Renaming as Renaming,
    Supplied as Supplied,
    copy_shard as copy_shard,
)
from .job import TIDY as TIDY, Job as Job, in_order as in_order
from .narrowing import narrowed as narrowed
from .options import JobOptions as JobOptions
from .pieces import Piece as Piece, pieces as pieces, spans as spans
from .publishing import RACES as RACES, merged as merged, publish as publish, publish_draft as publish_draft
from .scratch import Part as Part, Scratch as Scratch
from .shelves import Shelf as Shelf, firsts_of as firsts_of
from .sweeping import (
    BRIEF_SECONDS as BRIEF_SECONDS,
    GRACE_DAYS as GRACE_DAYS,
    sweep as sweep,
    sweep_if_possible as sweep_if_possible,
)
