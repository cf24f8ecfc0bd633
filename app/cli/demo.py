"""`regionmatch demo`."""

import os
import shlex
import sys
from typing import Annotated, Unpack

from typer import Argument, Option

from regionmatch.cli.evaluate import print_scores
from regionmatch.cli.index import print_build
from regionmatch.cli.options import Json, flags
from regionmatch.cli.output import print_json, say, warn
from regionmatch.cli.query import print_hits
from regionmatch.jobs.core import JobOptions


@flags(JobOptions)
def demo(
    folder: Annotated[str | None, Argument(help="Your photos, which are only read. [default: samples]")] = None,
    out: Annotated[str | None, Option(metavar="DIR", help="Where to write. [default: regionmatch-demo]")] = None,
    json: Json = False,
    **options: Unpack[JobOptions],
) -> None:
    """Index some photos, search and evaluate them, and draw the hits."""
    from regionmatch.demo import demo as tour

    done = tour(folder, out, warn, **options)
    if json:
        return print_json(done.json())
    print_build(done.built)
    say("")
    print_hits(done.queries[0])
    say("")
    say(f"evaluation ({done.evaluated}):")
    print_scores(done.evaluation)
    for note in done.evaluation.notes:
        warn(note)
    say("")
    say(f"picture of the hits: {done.picture}")
    say(f"tables and plot:     {os.path.dirname(done.evaluation.files[0])}")
    command = sys.argv[0] if os.path.basename(sys.argv[0]) == "regionmatch" else "regionmatch"
    say(f"search it yourself:  {shlex.join([command, 'query', 'IMAGE', '--store', done.store])}")
