from .job import evaluate as evaluate
from .names import ending_in as ending_in
from .results import Evaluation as Evaluation, Scores as Scores
from .statistics import Comparison as Comparison, compare as compare
