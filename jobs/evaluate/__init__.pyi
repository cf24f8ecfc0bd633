from .job import evaluate as evaluate
from .joining import Found as Found
from .names import (
    PATH_HEADERS as PATH_HEADERS,
    NamedImages as NamedImages,
    ending_in as ending_in,
    folded as folded,
    images_named as images_named,
)
from .results import Evaluation as Evaluation, Scores as Scores
from .statistics import Comparison as Comparison, compare as compare
