from .job import (
    BuildReport as BuildReport,
    Failed as Failed,
    UnreadableSourceError as UnreadableSourceError,
    build as build,
)
from .plan import Inventory as Inventory, hand_over as hand_over
from .scope import Scope as Scope
from .stored import stored_images as stored_images
