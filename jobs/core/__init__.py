"""What jobs share: the job itself, copying rows, publishing a version, and deleting unneeded files."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
