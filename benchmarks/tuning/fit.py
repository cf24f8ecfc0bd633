"""Fitting a projection by gradient descent.

Each step draws one batch for each task: ranking each set's classes, finding a copy's original, and finding a box's
object. A wanted image's loss is −log of its share of a softmax over it and the unwanted ones.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.tuning.examples import Examples
from benchmarks.tuning.gradients import match, pull_back
from regionmatch.index.encode.default.features import FEATURES, GAUSSIAN, OWN
from regionmatch.index.encode.default.projection import Projection
from regionmatch.index.profiles.default import KNEE, SETTINGS
from regionmatch.index.runtime.simd import LANES
from regionmatch.index.sources.lists import COLUMNS

STEPS = 600
RATE = 0.012
DECAY = 0.6  # How fast the mixes shrink, beside the rate.
SPREAD = 0.5  # A colour's spread is scaled by this much of its mean's scale.
WEIGHED = r"(?!picture|hue|[ab]$).*"  # A weight depends on neither hue nor the rest of the picture.
MINING = 50  # Steps between searches for the images that are most easily confused.


class Task(NamedTuple):
    """What a task's loss counts for, and the difference in distance that changes its odds by a factor of e."""

    importance: float
    temperature: float


# For each set: its task, and the classes and images of each in a batch.
RANKING = [(Task(4, 0.03), 14, 4), (Task(1, 0.01), 5, 10), (Task(1.2, 0.012), 14, 4)]
COPY = Task(5, 0.025)
BOX = Task(2, 0.015)

_UNPLACED = len(COLUMNS) - len(SETTINGS)
_MID_GAMUT = 3.5, -1.9  # Halfway between the least and the greatest warped a, and b, in sRGB.
_MEANS, _SPREADS = np.diag_indices(3), (np.arange(3, 6),) * 2


class Batch(NamedTuple):
    """Queries (q,), and each one's candidates (q, n), of which some are wanted and some unwanted."""

    task: Task
    queries: np.ndarray
    candidates: np.ndarray
    wanted: np.ndarray
    unwanted: np.ndarray


class Model:
    """A projection of standardised features, of which those not `used` are always 0."""

    def __init__(self, examples: Examples, features: Sequence[np.ndarray], used: np.ndarray) -> None:
        sample = np.concatenate(features[: len(examples.same)])
        self.centre, self.gain = sample.mean(axis=0), used / sample.std(axis=0)
        self.present = np.arange(LANES) < np.array([len(image) for image in features])[:, None]
        self.features = np.zeros((*self.present.shape, len(FEATURES)), np.float32)
        self.features[self.present] = (np.concatenate(features) - self.centre) * self.gain
        self.free = np.zeros((len(FEATURES), len(COLUMNS)), bool)
        self.free[_MEANS] = self.free[: len(OWN), len(GAUSSIAN) : _UNPLACED] = self.free[:, _UNPLACED:] = True
        self.matrix = np.zeros(self.free.shape, np.float32)
        self.matrix[_MEANS] = 0.4, 0.6, 0.6
        correlations = np.cov((sample * self.gain).T)
        for rows, columns, size in (
            (np.s_[len(GAUSSIAN) : len(OWN)], np.s_[len(GAUSSIAN) : _UNPLACED], 0.08),
            (np.s_[len(OWN) :], np.s_[_UNPLACED:], 0.06),
        ):  # Start from the principal components, partly whitened.
            axes, variances, _ = np.linalg.svd(correlations[rows, rows])
            axes *= np.sign(axes.sum(axis=0)) * size / (variances + 0.01) ** 0.35
            self.matrix[rows, columns] = axes[:, : self.matrix[0, columns].size]
        self.exponents = np.float32(0.5) * (np.array(FEATURES) == "log_mass")

    def embed(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values (images, `LANES`, columns) and weights (images, `LANES`)."""
        self.matrix[_SPREADS] = SPREAD * self.matrix[_MEANS] * self.gain[:3] / self.gain[3:6]
        features = self.features[images].reshape(-1, len(FEATURES))
        weights = np.exp(features @ self.exponents).reshape(-1, LANES) * self.present[images]
        return (features @ self.matrix).reshape(len(images), LANES, -1), weights / weights.sum(axis=1, keepdims=True)

    def nearest(self, queries: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
        """A cheap guess at each query's nearest images, by the mean and the spread of their values."""
        values, weights = self.embed(np.r_[queries, among])
        means = np.einsum("nr,nrc->nc", weights, values)
        spreads = np.sqrt(np.einsum("nr,nrc->nc", weights, (values - means[:, None]) ** 2))
        a, b = np.split(np.hstack([means, spreads]), [len(queries)])
        return among[np.argsort((b * b).sum(axis=1) - 2 * a @ b.T, axis=1)[:, :count]]

    def gradients(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """Of the batch's loss, along the matrix and along the exponents."""
        one_way = batch.task is BOX
        images, pairs, places = _pairs(batch.queries, batch.candidates, one_way)
        values, weights = self.embed(images)
        values[:, :, _UNPLACED:] *= not one_way
        distances, matches = match(values, weights, pairs, one_way)
        odds = np.exp(-distances[places].astype(np.float64) / batch.task.temperature)
        rivals = odds * batch.unwanted
        against = rivals.sum(axis=1, keepdims=True)
        misses = batch.wanted * against / (against + odds) / batch.wanted.sum()
        slopes = misses - misses.sum(axis=1, keepdims=True) * rivals / against
        slopes = np.bincount(places.ravel(), slopes.ravel()) * batch.task.importance / batch.task.temperature
        along_values, along_weights = pull_back(values, pairs, matches, slopes, one_way)
        along_logs = weights * (along_weights - (weights * along_weights).sum(axis=1, keepdims=True))
        features = self.features[images].reshape(-1, len(FEATURES)).T
        return features @ along_values.reshape(-1, len(COLUMNS)), features @ along_logs.ravel()

    def projection(self) -> Projection:
        """In stored units. L and the spreads start at 0, and the other columns lie around the middle of a byte."""
        matrix = KNEE * self.matrix * self.gain[:, None]
        offsets = 128 - self.centre @ matrix
        offsets[: len(GAUSSIAN)] = 0
        offsets[1:3] = np.rint(127.5 - matrix.diagonal()[1:3] * _MID_GAMUT)
        return Projection(*(np.round(part, 5) + 0.0 for part in (matrix, offsets, self.exponents * self.gain)))


def _pairs(queries: np.ndarray, candidates: np.ndarray, one_way: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct images, the distinct pairs of places among them, and which pair each candidate makes."""
    images, ends = np.unique(np.broadcast_arrays(queries[:, None], candidates), return_inverse=True)
    first, second = ends if one_way else np.sort(ends, axis=0)
    codes, places = np.unique(first * len(images) + second, return_inverse=True)
    return images, np.column_stack(np.divmod(codes, len(images))), places


def _batches(model: Model, examples: Examples, random: np.random.Generator) -> Iterator[list[Batch]]:
    labels, source, copies = examples.labels, examples.source, examples.copies

    def draw(images: np.ndarray, classes: Sequence[int], each: int) -> np.ndarray:
        return np.concatenate([random.choice(images[labels[images] == label], each, False) for label in classes])

    def by_class(task: Task, queries: np.ndarray, images: np.ndarray) -> Batch:
        alike, itself = labels[queries, None] == labels[images], source[queries, None] == images
        return Batch(task, queries, np.broadcast_to(images, alike.shape), alike & ~itself, ~alike)

    while True:
        # COIL's objects are mostly easy to tell apart, and so are most copies: draw the hard ones.
        coil = examples.sets[0]
        confused = labels[model.nearest(coil, coil, 300)]
        rivals = np.column_stack([source[copies], model.nearest(copies, examples.photos, 12)])
        unwanted = ~examples.same[rivals[:, :1], rivals]
        images, pairs, places = _pairs(copies, rivals[:, :7], False)
        distances = match(*model.embed(images), pairs, False)[0][places]
        margins = np.where(unwanted[:, :7], distances, 1).min(axis=1) - distances[:, 0]
        hardness = 1 / (1 + np.exp((margins.astype(np.float64) - 0.03) / 0.02)) + 0.01
        for _ in range(MINING):
            batches = []
            for images, (task, count, each) in zip(examples.sets, RANKING, strict=True):
                classes = [*(random.choice(confused) if images is coil else ()), *random.permutation(labels[images])]
                drawn = draw(images, list(dict.fromkeys(classes))[:count], each)
                batches.append(by_class(task, drawn, drawn))
            drawn = random.choice(len(copies), 32, p=hardness / hardness.sum())
            first = np.broadcast_to(np.arange(rivals.shape[1]) == 0, rivals[drawn].shape)
            batches.append(Batch(COPY, copies[drawn], rivals[drawn], first, unwanted[drawn]))
            boxes = random.choice(examples.boxes, 22, replace=False)
            yield [*batches, by_class(BOX, boxes[:16], draw(examples.scenes, labels[boxes], 3))]


def fit(
    examples: Examples, features: Sequence[np.ndarray], used: np.ndarray, weighs: bool, random: np.random.Generator
) -> Projection:
    """Descend by Adam, with decay. Unless it `weighs`, a region's weight stays a power of its mass."""
    model = Model(examples, features, used)
    weighed = weighs & np.array([bool(re.fullmatch(WEIGHED, name)) for name in FEATURES])
    parts = (model.matrix, model.free), (model.exponents, weighed)
    averages = np.zeros((2, *model.matrix.shape)), np.zeros((2, len(FEATURES)))
    for step, batches in zip(range(1, STEPS + 1), _batches(model, examples, random), strict=False):
        rate = RATE * min(1, step / 10) * (1 - step / STEPS)
        gradients = map(sum, zip(*map(model.gradients, batches), strict=True))
        for (part, free), (mean, square), gradient in zip(parts, averages, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.02 * (gradient**2 - square)
            direction = mean / (1 - 0.9**step) / (np.sqrt(square / (1 - 0.98**step)) + 1e-8)
            part -= rate * free * direction
        model.matrix[:, len(GAUSSIAN) :] *= 1 - rate * DECAY
    return model.projection()
