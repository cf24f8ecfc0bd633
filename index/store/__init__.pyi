from .attributes import (
    Attribute as Attribute,
    Attributes as Attributes,
    attributes_of as attributes_of,
)
from .checksums import File as File, damage as damage
from .columns import (
    COLUMNS as COLUMNS,
    columns_of as columns_of,
    computed_values as computed_values,
    file_hash as file_hash,
    listed_columns as listed_columns,
)
from .derived import (
    FEWEST_IMAGES as FEWEST_IMAGES,
    PREFILTER_REVISION as PREFILTER_REVISION,
    READABLE_REVISIONS as READABLE_REVISIONS,
    BoxEntry as BoxEntry,
    IndexFile as IndexFile,
    PrefilterEntry as PrefilterEntry,
)
from .manifest import (
    EXPIRED as EXPIRED,
    FORMAT as FORMAT,
    ExpiredError as ExpiredError,
    FailureEntry as FailureEntry,
    Manifest as Manifest,
    ShardEntry as ShardEntry,
    SourceEntry as SourceEntry,
)
from .names import Names as Names, key_order as key_order, names_of as names_of
from .originals import (
    ChangedError as ChangedError,
    Original as Original,
    original_of as original_of,
    originals_in as originals_in,
    read_originals as read_originals,
)
from .packs import name_for_version as name_for_version, version_named as version_named, write_pack as write_pack
from .records import (
    check_names as check_names,
    checked_attributes as checked_attributes,
    columns_from as columns_from,
    stored_text as stored_text,
)
from .rows import Rows as Rows
from .runs import (
    LEASE_SECONDS as LEASE_SECONDS,
    Record as Record,
    Run as Run,
    read_record as read_record,
    read_run as read_run,
    run_ids as run_ids,
    witnessed_version as witnessed_version,
)
from .scanning import Ranking as Ranking, least as least, nearest as nearest, scan as scan, scan_many as scan_many
from .schema import attribute_dtypes as attribute_dtypes, free_name as free_name, respelt as respelt
from .selection import Selection as Selection
from .shard import FINISHED as FINISHED, Shard as Shard, map_arrays as map_arrays
from .sketches import (
    AHEAD as AHEAD,
    FEWEST_KEPT as FEWEST_KEPT,
    Recipe as Recipe,
    Sketches as Sketches,
    array_of as array_of,
    is_worth_sketching as is_worth_sketching,
    keep_sketches as keep_sketches,
    open_sketches as open_sketches,
    read_ahead as read_ahead,
    shift_of as shift_of,
    sketches_of as sketches_of,
)
from .snapshot import ROWS as ROWS, Snapshot as Snapshot, shared_snapshot as shared_snapshot
from .store import Location as Location, Store as Store, manifest_name as manifest_name, version_of as version_of
from .summary import Status as Status, status as status, status_of as status_of
from .turns import Precedence as Precedence, give_way as give_way
from .writer import (
    finished_shards as finished_shards,
    maker as maker,
    read_finished as read_finished,
    shard_files as shard_files,
    unique_name as unique_name,
    write_shard as write_shard,
)
