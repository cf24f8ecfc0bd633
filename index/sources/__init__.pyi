from .blocks import (
    END as END,
    Extent as Extent,
    Held as Held,
    Keep as Keep,
    Parcel as Parcel,
    SplitListing as SplitListing,
    folder_range as folder_range,
)
from .disk import cause as cause
from .downloads import Download as Download, revalidate as revalidate
from .entries import Downloaded as Downloaded, Entries as Entries, Listing as Listing, same_identity as same_identity
from .heads import read_heads as read_heads
from .inputs import (
    AnyImage as AnyImage,
    load_picture as load_picture,
    name_of as name_of,
    named as named,
    source_of as source_of,
)
from .listing import list_source as list_source, list_sources as list_sources
from .lists import list_keys as list_keys
from .locations import (
    AnyRoots as AnyRoots,
    Roots as Roots,
    Verbatim as Verbatim,
    at_home as at_home,
    composed as composed,
    is_s3 as is_s3,
    locate as locate,
    normalise as normalise,
    not_utf8 as not_utf8,
    own_home as own_home,
    parse_roots as parse_roots,
    under as under,
)
from .lookup import look_up as look_up
from .reading import read_location as read_location, read_many as read_many
from .rules import MARKER as MARKER, UPLOADS as UPLOADS, is_hidden as is_hidden
from .signed import read_url as read_url, whole_urls as whole_urls
from .standing import Standing as Standing, standing_of as standing_of
from .tables import TableFile as TableFile, UnseenError as UnseenError, read_table as read_table
from .uploads import (
    REMOVING as REMOVING,
    UploadRecord as UploadRecord,
    is_uploads as is_uploads,
    new_image_name as new_image_name,
    read_records as read_records,
    record_beside as record_beside,
    record_key as record_key,
    record_name as record_name,
    removal_note as removal_note,
    uploads_in as uploads_in,
)
