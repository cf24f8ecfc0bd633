from .graph import grid_edges as grid_edges, partition as partition, root_of as root_of
from .mixture import fit_mixture as fit_mixture
from .slic import smooth as smooth, superpixels as superpixels
