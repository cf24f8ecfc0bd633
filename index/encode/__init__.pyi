from .colour import (
    lab as lab,
    lab_planes as lab_planes,
    srgb as srgb,
    unwarped_planes as unwarped_planes,
    warped_planes as warped_planes,
)
from .moments import colour_moments as colour_moments
from .regions import region_statistics as region_statistics
from .thumbnail import grey_thumbnail as grey_thumbnail
