"""Our own copy of Pillow's modules, which the rest of this package imports in place of `PIL`.

Pillow keeps its settings in module variables, and reports damaged metadata as Python warnings. Both belong to the whole
process. Importing the installed Pillow a second time, under another name, gives us settings that the host program never
sees. The host's own settings, such as `LOAD_TRUNCATED_IMAGES`, then cannot change our pixels either.
"""

import contextlib
import ctypes
import importlib
import importlib.util
import logging
import sys
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING

import PIL

from regionmatch.index.images.limits import MAX_PIXELS

_NAME = "_regionmatch_pillow"
_spec = importlib.util.spec_from_file_location(_NAME, PIL.__file__, submodule_search_locations=list(PIL.__path__))
assert _spec is not None
assert _spec.loader is not None
sys.modules[_NAME] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(sys.modules[_NAME])
logging.getLogger(_NAME).setLevel(logging.CRITICAL)  # It logs what it also raises.


def module(name: str) -> ModuleType:
    """Our copy of `PIL.<name>`, with its warnings turned off."""
    copy = importlib.import_module(f"{_NAME}.{name}")
    vars(copy)["warnings"] = SimpleNamespace(warn=lambda *_, **__: None)
    return copy


if TYPE_CHECKING:
    from PIL import Image, PngImagePlugin, TiffImagePlugin
else:
    Image, PngImagePlugin, TiffImagePlugin = map(module, ("Image", "PngImagePlugin", "TiffImagePlugin"))

__all__ = ["Image", "PngImagePlugin", "TiffImagePlugin", "adopted", "module", "quieten_libtiff"]

Image.MAX_IMAGE_PIXELS = MAX_PIXELS // 2  # Pillow refuses twice this number.


def adopted(image: Image.Image) -> Image.Image:
    """An image of the host's Pillow as an image of our copy. The two share their pixels."""
    if isinstance(image, Image.Image):
        return image
    ours = Image.Image()
    vars(ours).update(vars(image))
    return ours


def quieten_libtiff() -> None:
    """Stop libtiff and tifffile from writing to standard error about damaged files, which `decode` reports anyway.

    The setting holds for the whole process, so call this only in a process that regionmatch started.
    """
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    with contextlib.suppress(OSError, AttributeError):  # Not every build of Pillow exposes libtiff.
        ctypes.CDLL(Image.core.__file__).TIFFSetErrorHandler(None)
