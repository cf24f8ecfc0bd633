from .allowance import (
    AllowanceExceeded as AllowanceExceeded,
    is_limited as is_limited,
    memory_allowance as memory_allowance,
    require_memory as require_memory,
)
from .colours import changes_colours as changes_colours
from .exif import orientation as orientation
from .frames import Frame as Frame, whole_frames as whole_frames
from .geometry import BOX_GAP as BOX_GAP, upright as upright
from .header import DECODER_REVISION as DECODER_REVISION, Header as Header, read_header as read_header
from .limits import MAX_BYTES as MAX_BYTES, MAX_PIXELS as MAX_PIXELS, TooLargeError as TooLargeError
from .marks import mark_of as mark_of
from .opening import (
    decoder_versions as decoder_versions,
    format_of as format_of,
    open_image as open_image,
    reasons as reasons,
)
from .picture import (
    Decodable as Decodable,
    Picture as Picture,
    decode as decode,
    decode_file as decode_file,
    shrunk as shrunk,
)
from .pillow import Image as Image, quieten_libtiff as quieten_libtiff
from .plain import plain_size as plain_size
from .saving import as_file as as_file
from .sizes import upright_size as upright_size
