"""Fit index/neural/tuning.json: corrections that bring the default model's vectors at 126 pixels near those at 224.

python -m benchmarks.neural_tuning OUT.json

It needs `pip install torch`, and takes a few minutes. It fits on the classes with even numbers, and uses no labels.
"""

import json
import sys
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional as F

from benchmarks.neural import our_vectors
from benchmarks.plain_network import photos
from regionmatch.index.match.vectors import directions
from regionmatch.index.neural.model import SAFETENSORS, find
from regionmatch.index.neural.tuning import Tuning
from regionmatch.index.neural.view import view
from regionmatch.index.profiles.registry import get_profile

PHOTOS = {"caltech": 1000, "wang": 600, "fashion": 200, "coil": 200}
"""How many of each set's first photos are looked at. Half of them are of even classes."""

GRID, PATCH, LAYERS, HEADS = 9, 14, 12, 6
CORNERS, POOLED = 2, 0.9
STEPS, BATCH, RATE = 500, 4, 0.02


def network(pixels: torch.Tensor, weights: Mapping[str, torch.Tensor], tuning: Tuning) -> torch.Tensor:
    """DINOv2's vectors under a tuning whose arrays are tensors."""

    def linear(x: torch.Tensor, name: str) -> torch.Tensor:
        matrix = weights[f"{name}.weight"].flatten(1)
        return F.linear(x.to(matrix.dtype), matrix).float() + weights[f"{name}.bias"]

    def norm(x: torch.Tensor, name: str) -> torch.Tensor:
        return F.layer_norm(x, x.shape[-1:], weights[f"{name}.weight"], weights[f"{name}.bias"], 1e-6)

    table, (lit, mean, spread) = weights["embeddings.position_embeddings"], tuning.inputs
    places = table[0, 1:].T.unflatten(1, (37, 37))[None]
    places = F.interpolate(places, (GRID, GRID), mode="bicubic", antialias=True)[0].flatten(1).T
    x = linear(lit * F.unfold(pixels, PATCH, stride=PATCH).mT, "embeddings.patch_embeddings.projection")
    x = (x + mean * places.mean(0) + spread * (places - places.mean(0)))[:, tuning.patches(GRID)]
    x = torch.cat([(weights["embeddings.cls_token"] + table[:, :1]).expand(len(x), 1, -1), x], 1)
    is_first = torch.arange(x.shape[1]) == 0
    for number, (sharpness, offsets, (attending, feeding)) in enumerate(zip(*tuning[3:], strict=True)):
        layer, normal = f"encoder.layer.{number}", norm(x, f"encoder.layer.{number}.norm1")
        query, key, value = (
            linear(normal, f"{layer}.attention.attention.{name}").unflatten(2, (HEADS, -1)).transpose(1, 2)
            for name in ("query", "key", "value")
        )
        scores = query @ key.mT * key.shape[-1] ** -0.5 * sharpness[:, None, None] + offsets[:, None, None] * is_first
        seen = linear((scores.softmax(-1) @ value).transpose(1, 2).flatten(2), f"{layer}.attention.output.dense")
        x = x + attending * weights[f"{layer}.layer_scale1.lambda1"] * seen
        fed = linear(F.gelu(linear(norm(x, f"{layer}.norm2"), f"{layer}.mlp.fc1")), f"{layer}.mlp.fc2")
        x = x + feeding * weights[f"{layer}.layer_scale2.lambda1"] * fed
    x = norm(x, "layernorm")
    return x[:, 0] + tuning.pooled * x[:, 1:].mean(1)


def main(out: str) -> None:
    torch.set_num_threads(1)
    profile, views, wanted = get_profile("neural").settled(), [], []
    for name, count in PHOTOS.items():
        files, labels = photos(name)
        even = np.flatnonzero(labels[:count] % 2 == 0)
        views += [view(profile.decode(files[at]), GRID * PATCH) for at in even]
        wanted.append(directions(our_vectors(name, count, 224)[even]))
    mean, deviation = np.array(profile.parameters["scaling"].split(","), np.float32).reshape(2, 3, 1, 1)
    pixels, targets = torch.tensor((np.stack(views) - mean) / deviation), torch.tensor(np.concatenate(wanted))
    weights = load_file(find(profile._model, SAFETENSORS))
    weights |= {name: matrix.bfloat16() for name, matrix in weights.items() if matrix.ndim == 2}  # Twice as quick.
    arrays = [torch.tensor(it, dtype=torch.float32, requires_grad=True) for it in Tuning.none(LAYERS, HEADS)[2:]]
    tuning, rates = Tuning(CORNERS, 0, *arrays), [RATE, RATE, 4 * RATE, RATE]
    optimiser = torch.optim.Adam([{"params": [array]} for array in arrays])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rates, STEPS, pct_start=0.1)
    order = np.resize(np.random.default_rng(0).permutation(len(pixels)), (STEPS, BATCH))
    for batch in order:
        optimiser.zero_grad()
        (-F.cosine_similarity(network(pixels[batch], weights, tuning), targets[batch]).mean()).backward()
        optimiser.step()
        schedule.step()
    fit = {"weights": profile.parameters["weights"], "grid": GRID, "corners": CORNERS, "pooled": POOLED}
    fit |= {
        name: it.detach().double().numpy().round(3).tolist()
        for name, it in zip(Tuning._fields[2:], arrays, strict=True)
    }
    Path(out).write_text(json.dumps(fit).replace(', "', ',\n "').replace("], [", "],\n  [") + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
