"""The command. It only parses, calls the Python API, and prints."""

import codecs
import faulthandler
import gc
import logging
import os
import signal
import sys
from contextlib import suppress
from typing import Annotated, Any

import typer

from regionmatch.cli import demo, duplicates, evaluate, index, query, reproduce, serve, tables, upkeep
from regionmatch.cli.options import as_flag
from regionmatch.cli.output import warn
from regionmatch.index.errors import Error, UsageError
from regionmatch.index.runtime import cache_folder
from regionmatch.index.version import __version__

COMMANDS = (
    index.index,
    query.query,
    tables.neighbours,
    tables.export,
    evaluate.evaluate,
    duplicates.duplicates,
    reproduce.reproduce,
    upkeep.status,
    upkeep.verify,
    upkeep.compact,
    upkeep.forget,
    upkeep.relocate,
    serve.serve,
    demo.demo,
)
_COMPILING = ("index", "query", "neighbours", "export", "evaluate", "duplicates", "reproduce", "serve", "demo")

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for _command in COMMANDS:
    app.command()(_command)


@app.callback(invoke_without_command=True)
def _start(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Print it.")] = False
) -> None:
    """Find images by their colour regions."""
    if version or not context.invoked_subcommand:
        print(__version__ if version else context.get_help())
        raise typer.Exit(0 if version else 2)
    compiles = context.invoked_subcommand in _COMPILING and "--help" not in sys.argv
    if compiles and sys.stderr.isatty() and not any(cache_folder("kernels").rglob("*.nbi")):
        warn("regionmatch: the first run on a machine compiles its kernels, and starts slowly")
    if compiles:  # These are also the commands that decode images.
        from regionmatch.index.images import quieten_libtiff

        quieten_libtiff()


class _Stopped(BaseException):
    """Ctrl-C or SIGTERM. It is no `Exception`, so that no `except Exception` catches it."""


def _stop(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)  # A second one does not wait for the cleaning up.
    raise _Stopped


def _set_log_level() -> None:
    """Only regionmatch's own logger is set: botocore's would print credentials at the level `debug`."""
    given = os.environ.get("REGIONMATCH_LOG", "").strip() or "notset"
    if given.upper() not in logging.getLevelNamesMapping():
        raise UsageError(f"REGIONMATCH_LOG must be debug, info, warning or error, not {given!r}")
    logging.getLogger("regionmatch").setLevel(given.upper())


def run(arguments: list[str]) -> int:
    """Run a command, and give its exit status: 0 done, 1 failed, 2 wrong usage."""
    try:
        _set_log_level()
        return app(arguments, prog_name="regionmatch", standalone_mode=False) or 0
    except _Stopped:
        warn("regionmatch: interrupted; nothing is lost, and an `index` that is run again reuses the finished shards")
        return 1
    except Error as error:
        warn(f"regionmatch: {error.message(as_flag)}")
        return 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        warn(f"regionmatch: {error.filename}: {error.strerror}" if error.filename else f"regionmatch: {error}")
        return 1
    except Exception as error:
        if not hasattr(error, "format_message"):  # Typer's own errors have no public base.
            raise
        warn(f"regionmatch: {error.format_message().rstrip('.')}; see --help")
        return 2


def _escape(error: Any) -> tuple[str | bytes, int]:
    """Print a file name's undecodable bytes as they are, and escape a letter that the locale lacks."""
    try:
        return codecs.lookup_error("surrogateescape")(error)
    except UnicodeError:
        return codecs.backslashreplace_errors(error)


def main() -> None:
    # BLAS and OpenMP would each start a thread for every core, and nothing here uses them.
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    with suppress(RuntimeError, ValueError):  # Standard error may be closed.
        faulthandler.enable()  # A crash, such as SIGBUS when a mapped file is cut short, is then logged.
    codecs.register_error("regionmatch", _escape)
    sys.stdout.reconfigure(errors="regionmatch")  # type: ignore[union-attr]
    logging.basicConfig(format="%(message)s")
    heeded = [number for number in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(number) != signal.SIG_IGN]
    for number in heeded:
        signal.signal(number, _stop)
    gc.set_threshold(100_000)  # Collecting garbage during imports would add a tenth to a query's time.
    status = run(sys.argv[1:])
    for number in heeded:
        signal.signal(number, signal.SIG_DFL)  # From here on nothing would catch `_Stopped`.
    gc.freeze()  # Skip the collection at exit too.
    sys.exit(status)
