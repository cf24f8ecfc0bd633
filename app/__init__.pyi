from .index.colours.summary import Colour as Colour
from .index.errors import (
    ClusterError as ClusterError,
    ConflictError as ConflictError,
    DamageError as DamageError,
    Error as Error,
    ImageError as ImageError,
    ReadError as ReadError,
    SourceError as SourceError,
    StoreError as StoreError,
    UnknownKeyError as UnknownKeyError,
    UsageError as UsageError,
)
from .index.images.picture import Picture as Picture
from .index.match.rule import Rule as Rule
from .index.match.scorer import Flows as Flows, Scorer as Scorer
from .index.match.signatures import Signatures as Signatures
from .index.neural.model import ModelError as ModelError
from .index.profiles.default import DefaultProfile as DefaultProfile
from .index.profiles.parameters import Parameter as Parameter
from .index.profiles.profile import Extra as Extra, Profile as Profile
from .index.profiles.signature import Segmentation as Segmentation, Signature as Signature
from .index.query.options import (
    FilterOptions as FilterOptions,
    SearchOptions as SearchOptions,
    VectorSearchOptions as VectorSearchOptions,
)
from .index.render.drawing import Pair as Pair
from .index.search.collection import Collection as Collection, open as open
from .index.search.copies import Copies as Copies, Copy as Copy
from .index.search.explanation import Explanation as Explanation
from .index.search.results import Hit as Hit, Hits as Hits
from .index.search.standalone import distance as distance, segment as segment
from .index.store.summary import Status as Status, status as status
from .index.version import __version__ as __version__
from .jobs.core.options import JobOptions as JobOptions
from .jobs.duplicates.job import Duplicates as Duplicates, EditedPair as EditedPair, duplicates as duplicates
from .jobs.evaluate.job import evaluate as evaluate
from .jobs.evaluate.results import Evaluation as Evaluation, Scores as Scores
from .jobs.indexing.catalogue import TableReport as TableReport
from .jobs.indexing.job import (
    BuildReport as BuildReport,
    Failed as Failed,
    UnreadableSourceError as UnreadableSourceError,
    build as build,
)
from .jobs.live.committing import Published as Published
from .jobs.live.writing import Writer as Writer, writer as writer
from .jobs.reproduce.job import Reproduction as Reproduction, reproduce as reproduce
from .jobs.tables.export import export as export
from .jobs.tables.neighbours import neighbours as neighbours
from .jobs.tables.writing import Table as Table
from .jobs.upkeep.compacting import CompactReport as CompactReport, compact as compact
from .jobs.upkeep.forgetting import SourceReport as SourceReport, forget as forget, relocate as relocate
from .jobs.upkeep.verifying import VerifyReport as VerifyReport, verify as verify
