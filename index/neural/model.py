"""A model's files, from a folder or from the Hugging Face hub. Only weights and JSON are read, never a model's code."""

import hashlib
import json
import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from regionmatch.index.errors import Error

VARIABLE = "REGIONMATCH_MODEL"
"""Names a folder that holds the model, in place of wherever the store says that it is."""

SAFETENSORS, ONNX = "model.safetensors", ("model.onnx", "onnx/model.onnx")
ONNX_DATA = ("_data", ".data")
"""The endings of the file beside an ONNX file that may hold its weights."""

_log = logging.getLogger("regionmatch")


class ModelError(Error):
    """A model that is missing, cannot be run, or is not the one that a store was made with."""


class Checkpoint(NamedTuple):
    """A model, as a store records it.

    name:     its name on the hub, or a folder's absolute path.
    revision: its commit on the hub.
    weights:  the SHA-256 of its weights' file.
    scaling:  the means and then the deviations by which it scales red, green and blue, with commas between.
    side:     the width and height of the picture that it sees. A transformer rounds that to whole patches.
    """

    name: str
    revision: str = ""
    weights: str = ""
    scaling: str = ""
    side: int = 0

    @property
    def folder(self) -> Path | None:
        """The folder that holds it, or None if it comes from the hub."""
        if self.weights and (moved := os.environ.get(VARIABLE)):
            return Path(moved)
        return Path(self.name) if os.path.isabs(self.name) else None


def located(name: str) -> str:
    """What a user means by a model's name: a folder if there is one, or if it is written as a path."""
    path = os.path.expanduser(name)
    return os.path.abspath(path) if os.path.exists(path) or path.startswith((".", os.sep)) else name


def _from_hub(model: Checkpoint, file: str) -> Path | None:
    """One of the model's files in the hub's cache, fetched if need be, or None if the model has no such file."""
    import huggingface_hub as hub

    revision = model.revision or None
    try:
        if isinstance(cached := hub.try_to_load_from_cache(model.name, file, revision=revision), str):
            return Path(cached)
        if cached is not None:  # The cache knows that there is no such file.
            return None
        if not file.endswith(".json"):
            size = hub.hf_hub_download(model.name, file, revision=revision, dry_run=True).file_size or 0
            _log.warning("Downloading %s (%.0f MB), once, into %s", model.name, size / 1e6, hub.constants.HF_HUB_CACHE)
        return Path(hub.hf_hub_download(model.name, file, revision=revision))
    except hub.errors.RemoteEntryNotFoundError:
        return None
    except Exception as error:  # The client raises its own errors, those of the system, and those of its HTTP library.
        if hub.constants.HF_HUB_OFFLINE and file == "preprocessor_config.json":
            return None
        reason = " ".join(str(error).partition("\n")[0].split()).partition(". ")[0][:160]
        remedy = f"set {VARIABLE} to a folder that holds it" if model.weights else "give `model=FOLDER` in its place"
        raise ModelError(
            f"cannot get model {model.name} from the Hugging Face hub ({reason}); check its name and the connection, "
            f"or {remedy}"
        ) from None


def find(model: Checkpoint, file: str) -> Path | None:
    """The path of one of the model's files, or None if it has no such file."""
    if (folder := model.folder) is None:
        return _from_hub(model, file)
    if not folder.is_dir():
        raise ModelError(f"there is no model folder {folder}; put the model there, or set {VARIABLE} to its folder")
    return folder / file if (folder / file).is_file() else None


def settings(model: Checkpoint, file: str) -> dict[str, Any]:
    """What one of the model's JSON files holds, or nothing if there is no such file."""
    path = find(model, file)
    try:
        return dict(json.loads(path.read_bytes())) if path else {}
    except (OSError, ValueError, TypeError) as error:
        raise ModelError(f"cannot read {path} ({error}); copy the model again") from None


def onnx_files(model: Checkpoint) -> list[Path]:
    """The model's ONNX file and any file of weights beside it, or nothing if it has none."""
    for file in ONNX:
        if path := find(model, file):
            return [path, *filter(None, (find(model, file + ending) for ending in ONNX_DATA))]
    return []


def digest(files: Iterable[Path]) -> str:
    """The SHA-256 of some files, one after the other."""
    hashed = hashlib.sha256()
    for path in files:
        try:
            with open(path, "rb") as file:
                hashlib.file_digest(file, lambda: hashed)
        except OSError as error:
            raise ModelError(f"cannot read {path}: {error.strerror}") from None
    return hashed.hexdigest()
