"""Find images by their colour regions.

Each name is imported when it is first used, so that a query never loads Dask, nor `--help` NumPy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
