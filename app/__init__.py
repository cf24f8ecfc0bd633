"""Find images by their colour regions.

Each name is imported when it is first used, so that a query never loads Dask, nor `--help` NumPy.
"""

import sys

import lazy_loader

if sys.platform == "win32":
    from pathlib import PureWindowsPath

    _LINE = "regionmatch runs on Linux and macOS; on Windows, install it inside WSL (`wsl --install`)"
    _is_command = any(PureWindowsPath(word).stem == "regionmatch" for word in sys.orig_argv[1:3])
    raise SystemExit(_LINE) if _is_command else ImportError(_LINE)

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
