"""The options that several commands share."""

from typing import Annotated

from typer import Option

Store = Annotated[
    str, Option("--store", envvar="REGIONMATCH_STORE", metavar="STORE", help="The store's folder or s3:// prefix.")
]
Root = Annotated[
    list[str] | None, Option("--root", metavar="OLD=NEW", help="This machine has the source OLD at NEW. Repeatable.")
]
Workers = Annotated[int | None, Option("--workers", metavar="N", help="Local workers. [default: one for each core]")]
Scheduler = Annotated[str | None, Option("--scheduler", metavar="ADDRESS", help="Run on this Dask scheduler instead.")]
Json = Annotated[bool, Option("--json", help="Print only JSON.")]
Weights = Annotated[str | None, Option(metavar="area|uniform", help="Region weights, in place of the profile's own.")]
Threshold = Annotated[str | None, Option(metavar="dynamic|NUMBER", help="Retrieve every image within this distance.")]
Expand = Annotated[bool, Option("--expand", help="Reorder the hits by diffusion over their neighbour graph.")]
Prefilter = Annotated[bool, Option("--prefilter", help="Use the prefilter even where a scan would be as quick.")]
