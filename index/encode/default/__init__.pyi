from .features import FEATURES as FEATURES, GAUSSIAN as GAUSSIAN, region_features as region_features
from .projection import Projection as Projection, project as project
