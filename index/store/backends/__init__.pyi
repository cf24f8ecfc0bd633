from .choice import open_files as open_files
from .files import TEMPORARY as TEMPORARY, Files as Files, Listed as Listed
from .mapping import map_file as map_file
from .mirror import evict as evict, is_kept as is_kept, keep as keep, kept as kept
