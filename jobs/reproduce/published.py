"""The figures that the two papers print."""

from importlib import resources

import numpy as np

RECOGNITION = {
    "partition": {
        "frechet": 95.21,
        "euclidean": 91.29,
        "mahalanobis": 91.50,
        "frobenius": 89.32,
        "bhattacharyya": 88.02,
        "kl": 91.07,
        "jensen-shannon": 91.29,
    },
    "mixture": {
        "frechet": 94.34,
        "euclidean": 89.11,
        "mahalanobis": 89.54,
        "frobenius": 84.53,
        "bhattacharyya": 86.71,
        "kl": 89.32,
        "jensen-shannon": 89.11,
    },
}
"""Table 1 of Vergés-Llahí and Sanfeliu (2005): the percentage of views recognised."""


def error_rates() -> dict[str, np.ndarray]:
    """Table 1 of Khidher and Ismail (2007): each measure's error rate, in per cent, for 30 queries."""
    lines = resources.files(__package__).joinpath("khidher-ismail-2007.csv").read_text().splitlines()
    table = np.genfromtxt(lines, delimiter=",", names=True, deletechars="")
    return {name: table[name] for name in ("euclidean", "chi-square", "wmv", "cosine")}
