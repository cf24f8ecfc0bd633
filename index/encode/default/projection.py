"""From regions' features to the bytes that are stored."""

from typing import NamedTuple

import numpy as np

from regionmatch.index.match import AREA, VALUES, WEIGHT
from regionmatch.index.runtime import kernel


class Projection(NamedTuple):
    """values = features · matrix + offsets, and weight ∝ exp(features · exponents). All are float64."""

    matrix: np.ndarray
    offsets: np.ndarray
    exponents: np.ndarray


@kernel
def _project(
    features: np.ndarray, areas: np.ndarray, matrix: np.ndarray, offsets: np.ndarray, exponents: np.ndarray
) -> np.ndarray:
    """Unlike BLAS, it adds in one order on every machine."""
    regions = np.empty((len(features), VALUES + len(offsets)), np.uint8)
    values, logs = np.empty(len(offsets)), np.empty(len(features))
    heaviest, largest = -np.inf, 0.0
    for region in range(len(features)):
        log = 0.0
        for column in range(len(values)):
            values[column] = offsets[column]
        for at in range(len(matrix)):
            feature = features[region, at]
            log += feature * exponents[at]
            for column in range(len(values)):
                values[column] += feature * matrix[at, column]
        for column in range(len(values)):
            regions[region, VALUES + column] = min(max(np.rint(values[column]), 0.0), 255.0)
        logs[region], heaviest, largest = log, max(heaviest, log), max(largest, np.float64(areas[region]))
    for region in range(len(features)):
        regions[region, WEIGHT] = max(np.rint(255 * np.exp(logs[region] - heaviest)), 1.0)
        regions[region, AREA] = max(np.rint(255 * areas[region] / largest), 1.0)
    return regions


def project(features: np.ndarray, areas: np.ndarray, projection: Projection) -> np.ndarray:
    """(regions, features) and (regions,) → uint8 (regions, 2 + values).

    Values are rounded, and clipped to a byte. Weights and areas are scaled to a largest of 255, and are at least 1.
    """
    return _project(features, areas, *projection)  # Numba is slow to recognise a named tuple.
