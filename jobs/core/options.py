"""The options that every job takes. The command imports this file for `--help`, so it must not import NumPy."""

from typing import TYPE_CHECKING, Annotated, TypedDict

from regionmatch.index.runtime import Option

if TYPE_CHECKING:
    from distributed import Client

    from regionmatch.index.sources import AnyRoots


class JobOptions(TypedDict, total=False):
    """The keywords of every job. Give at most one of `workers`, `scheduler` and `client`."""

    root: Annotated["AnyRoots", Option("This machine has the source OLD at NEW. Repeatable.", list[str], "OLD=NEW")]
    workers: Annotated[int | None, Option("Local workers. [default: one for each core]", int, "N")]
    scheduler: Annotated[str | None, Option("Run on this Dask scheduler instead.", metavar="ADDRESS")]
    client: Annotated["Client | None", Option("Run on this Dask client, which stays open.", None)]
    progress: Annotated[bool, Option("Show progress on standard error.", None, default=True)]
