from .calibration import QUERIES as QUERIES, choose as choose, first_reach as first_reach, needs as needs
from .index import Model as Model, Prefilter as Prefilter
