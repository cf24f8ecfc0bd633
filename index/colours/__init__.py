"""Colours as people name them, and how much of each stored region counts towards an image's colours."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
