"""What every layer runs on: kernels, vectors, threads, the cache, settings and the checks of arguments."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
