"""`regionmatch serve`."""

import logging
import os
from typing import Annotated

from typer import Option

from regionmatch.cli.options import Root, Store


def serve(
    store: Store,
    host: Annotated[str, Option(help="The address. Any but loopback needs REGIONMATCH_TOKEN.")] = "127.0.0.1",
    port: Annotated[int, Option(help="The port, or 0 for any free one.")] = 8000,
    allowed_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name by which clients reach it. Repeatable.")
    ] = None,
    max_upload: Annotated[float, Option(metavar="MB", help="The largest upload.")] = 64,
    decode_memory: Annotated[float, Option(metavar="MB", help="The memory that all decoding may use.")] = 1400,
    refresh: Annotated[float, Option(metavar="SECONDS", help="How often to look for a new version.")] = 1,
    uploads: Annotated[
        str | None,
        Option(metavar="FOLDER", help="Accept PUT and DELETE, and save images here. Needs REGIONMATCH_TOKEN."),
    ] = None,
    root: Root = None,
) -> None:
    """Serve the dashboard, the HTTP API and the metrics."""
    from regionmatch.service import server

    logging.getLogger("regionmatch").setLevel(logging.INFO)
    server.serve(
        store,
        host=host,
        port=port,
        allowed_host=allowed_host or (),
        token=os.environ.get("REGIONMATCH_TOKEN"),
        max_upload=max_upload,
        decode_memory=decode_memory,
        refresh=refresh,
        uploads=uploads,
        root=root,
    )
