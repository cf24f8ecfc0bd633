"""Tiny networks with seeded weights, saved as `transformers` saves them."""

import json

import numpy as np
from safetensors.numpy import save_file

_TRANSFORMER = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "patch_size": 8,
    "image_size": 32,
    "hidden_act": "gelu",
    "layer_norm_eps": 1e-6,
}
_RESNET = {
    "model_type": "resnet",
    "embedding_size": 8,
    "hidden_sizes": [16, 16],
    "depths": [1, 1],
    "hidden_act": "relu",
}
CONFIGS = {
    "dinov2": _TRANSFORMER | {"model_type": "dinov2", "mlp_ratio": 2},
    "vit": _TRANSFORMER | {"model_type": "vit", "intermediate_size": 32},
    "basic": _RESNET | {"layer_type": "basic"},
    "bottleneck": _RESNET | {"layer_type": "bottleneck"},
}


def _transformer_shapes(kind):
    layers = {"embeddings.patch_embeddings.projection": (16, 3, 8, 8), "layernorm": (16,)}
    others = {"embeddings.cls_token": (1, 1, 16), "embeddings.position_embeddings": (1, 17, 16)}
    names = {
        "dinov2": ("norm1", "norm2", "mlp.fc1", "mlp.fc2"),
        "vit": ("layernorm_before", "layernorm_after", "intermediate.dense", "output.dense"),
    }
    own = dict(zip(names[kind], [(16,), (16,), (32, 16), (16, 32)], strict=True))
    own |= {
        f"attention.{it}": (16, 16) for it in ("attention.query", "attention.key", "attention.value", "output.dense")
    }
    for layer in ("encoder.layer.0", "encoder.layer.1"):
        layers |= {f"{layer}.{name}": shape for name, shape in own.items()}
        others |= {f"{layer}.layer_scale{at}.lambda1": (16,) for at in (1, 2) if kind == "dinov2"}
    weights = {f"{name}.weight": shape for name, shape in layers.items()}
    return others | weights | {f"{name}.bias": shape[:1] for name, shape in layers.items()}


def _resnet_shapes(kind):
    filters, shapes = {"embedder.embedder": (8, 3, 7, 7)}, {}
    for stage, taken in enumerate((8, 16)):
        steps = [(16, taken, 3), (16, 16, 3)] if kind == "basic" else [(4, taken, 1), (4, 4, 3), (16, 4, 1)]
        block = {f"layer.{at}": step for at, step in enumerate(steps)} | {"shortcut": (16, taken, 1)}
        filters |= {f"encoder.stages.{stage}.layers.0.{name}": (*step, step[2]) for name, step in block.items()}
    for name, shape in filters.items():
        shapes[f"{name}.convolution.weight"] = shape
        shapes |= {f"{name}.normalization.{it}": shape[:1] for it in ("weight", "bias", "running_mean", "running_var")}
    return shapes


def save_model(folder, kind="dinov2", seed=0, prefix=""):
    """Write a network for pictures of 32×32, whose vectors have 16 numbers."""
    random, weights = np.random.RandomState(seed), {}
    for name, shape in (_transformer_shapes if kind in ("dinov2", "vit") else _resnet_shapes)(kind).items():
        if name.endswith(("var", "lambda1")) or (name.endswith("weight") and len(shape) == 1):
            weights[prefix + name] = random.uniform(0.5, 1.5, shape).astype(np.float32)
        else:
            spread = np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.1
            weights[prefix + name] = random.normal(0, spread, shape).astype(np.float32)
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(CONFIGS[kind]))
    return folder


def noise():
    """The input for which tests/index/neural/transformers.json holds each network's output."""
    return np.random.RandomState(1).normal(size=(1, 3, 32, 32)).astype(np.float32)
