"""The constants that `python -m benchmarks.tuning.colours` fits. fitted.json credits their data."""

import functools
import json
from pathlib import Path
from typing import Any

CONSTANTS = Path(__file__).with_suffix(".json")


@functools.cache
def fitted() -> dict[str, Any]:
    return json.loads(CONSTANTS.read_bytes())
