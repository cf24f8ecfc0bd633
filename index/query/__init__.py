"""From what a user asks to a query: the options, the kinds of query, and the filters."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
