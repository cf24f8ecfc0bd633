"""Neural networks that turn a picture into one vector: finding a model's files, converting them, and running them.

The libraries of the `neural` extra are imported only when a model is needed.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
