"""Finding the colour space that a file is marked with. Of several marks, the first of these counts:

1. PNG's `cICP`;
2. an ICC profile that is usable;
3. `nclx` in AVIF and HEIC; in PNG, `sRGB`, and then `gAMA` and `cHRM`;
4. EXIF's marks for Adobe RGB, and then its chromaticities, which TIFF has too.
"""

import contextlib
import struct
from typing import NamedTuple

from regionmatch.index.images.boxes import nclx_codes
from regionmatch.index.images.colours import changes_colours, from_profile
from regionmatch.index.images.exif import INTEROPERABILITY, exif_tags
from regionmatch.index.images.pillow import Image
from regionmatch.index.images.spaces import ADOBE_RGB, HLG, PQ, SRGB, Space, coded_space, measured_space

_COLOUR_SPACE, _WHITE_POINT, _CHROMATICITIES, _GAMMA = 0xA001, 0x013E, 0x013F, 0xA500


class Mark(NamedTuple):
    """An ICC profile or a space. With neither, the pixels are sRGB already.

    `revised` is true where decoder revision 1 gave other colours: it knew only the profiles that Pillow finds.
    """

    profile: bytes | None = None
    space: Space | None = None
    revised: bool = False


def mark_of(image: Image.Image, data: bytes | None) -> Mark:
    """The mark of an opened image. `data` is its file, if there is one."""
    profile = image.info.get("icc_profile")
    profile = profile if profile and isinstance(profile, bytes) else None
    if image.mode == "CMYK":
        return Mark(profile)
    if data and image.format == "BMP" and bmp_embeds_profile(data) and (embedded := _bmp_profile(data)):
        return Mark(embedded, None, changes_colours(embedded))
    space = _cicp(image.info.get("cicp")) or _hdr_profile(profile)
    if space is None:
        space = _nclx(image, data) or _png_space(image) or _exif_space(image)
        if space in (None, SRGB) or (profile and from_profile(profile, False)):
            return Mark(profile)
    return Mark(None, space, True) if space != SRGB else Mark(revised=bool(profile and changes_colours(profile)))


def _cicp(codes: object) -> Space | None:
    """The space in four bytes: primaries, transfer, matrix (0 for RGB), and whether the range is full."""
    if isinstance(codes, bytes) and len(codes) == 4 and codes[2] == 0:
        return coded_space(codes[0], codes[1], narrow=not codes[3])
    return None


def _hdr_profile(profile: bytes | None) -> Space | None:
    """The space in the `cicp` tag of an ICC profile for HDR. The rest of such a profile is only a stand-in."""
    if profile and (at := profile.find(b"cicp\0\0\0\0", 132)) >= 0:
        space = _cicp(profile[at + 8 : at + 12])
        return space if space and space.curve in (PQ, HLG) else None
    return None


def _nclx(image: Image.Image, data: bytes | None) -> Space | None:
    """The decoder has applied the matrix and the range already."""
    if isinstance(nclx := image.info.get("nclx_profile"), dict):
        return coded_space(nclx["color_primaries"], nclx["transfer_characteristics"])
    codes = nclx_codes(data) if data and image.format == "AVIF" else None
    return coded_space(*codes) if codes else None


def _png_space(image: Image.Image) -> Space | None:
    if "srgb" in image.info:
        return SRGB
    primaries, gamma = image.info.get("chromaticity"), image.info.get("gamma")
    return measured_space(primaries, 1 / gamma if gamma else None) if primaries or gamma else None


def _exif_space(image: Image.Image) -> Space | None:
    """Cameras mark Adobe RGB as "uncalibrated" with the index R03, and a few with the colour space 2."""
    tags = exif_tags(image, _COLOUR_SPACE, INTEROPERABILITY, _WHITE_POINT, _CHROMATICITIES, _GAMMA)
    if not tags or tags.get(_COLOUR_SPACE) == 1:
        return None
    if tags.get(_COLOUR_SPACE) == 2 or tags.get(INTEROPERABILITY) in ("R03", b"R03", b"R03\0"):
        return ADOBE_RGB
    with contextlib.suppress(KeyError, TypeError, ValueError):
        primaries = tuple(map(float, (*tags[_WHITE_POINT], *tags[_CHROMATICITIES])))
        return measured_space(primaries, float(tags.get(_GAMMA, 0)))
    return None


def bmp_embeds_profile(data: bytes) -> bool:
    """Whether a BMP file has a header of version 5 that points to a profile, which usually follows the pixels."""
    return data[14:18] == struct.pack("<I", 124) and data[70:74] == b"DEBM"


def _bmp_profile(data: bytes) -> bytes:
    start, size = struct.unpack_from("<2I", data, 126)
    return data[14 + start : 14 + start + size]
