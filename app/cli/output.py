"""Printing: results to standard output, and everything else to standard error."""

import json
import sys
from typing import Any

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}


def plain(text: object) -> str:
    """Text that cannot move the cursor, break the line or command the terminal, whatever a file is called."""
    return str(text).translate(_CONTROLS)


def say(line: object) -> None:
    print(plain(line))


def warn(line: object) -> None:
    print(plain(line), file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
