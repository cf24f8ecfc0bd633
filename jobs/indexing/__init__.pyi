from .catalogue import TableReport as TableReport
from .job import (
    BuildReport as BuildReport,
    Failed as Failed,
    UnreadableSourceError as UnreadableSourceError,
    build as build,
)
from .links import move_sources as move_sources
from .plan import Inventory as Inventory, hand_over as hand_over
from .scope import Scope as Scope
from .sections import stored_images as stored_images
from .writing import image_seconds as image_seconds
