"""Files to test on."""

import io
import struct
import tarfile
import zlib

import numpy as np
from PIL import Image

from regionmatch.index.sources.listing import list_source


def photo(width=96, height=64, seed=0):
    """Smooth patches of colour, different for each seed."""
    patches = np.random.default_rng(seed).integers(30, 226, (4, 6, 3), np.uint8)
    return Image.fromarray(patches).resize((width, height), Image.Resampling.BICUBIC)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def with_chunks(png, *chunks, late=False):
    """A PNG file with more chunks, each a (type, body), before its pixels or after them."""
    added = (
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body)) for kind, body in chunks
    )
    at = -12 if late else 33
    return png[:at] + b"".join(added) + png[at:]


def tar(members, kind=tarfile.PAX_FORMAT):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=kind) as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(data), 1.5  # A fraction needs a PAX header, as img2dataset's has.
            archive.addfile(member, io.BytesIO(data))
    return file.getvalue()


def write(folder, files):
    """Write files given as {name: bytes}, or as names, each of which then holds its name."""
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(files[name] if isinstance(files, dict) else ascii(name).encode())
    return folder


def names(source, **options):
    """A source's keys, from the source."""
    listing = list_source(source, **options)
    return [key.removeprefix(listing.location + "/") for key in listing.entries.keys]
