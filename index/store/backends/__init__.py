"""The places that hold a store's files: a folder, or an S3 prefix."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
