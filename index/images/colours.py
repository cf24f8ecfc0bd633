"""Converting colours to sRGB with LittleCMS, after tone mapping if they are HDR."""

import functools
import io

import numpy as np

from regionmatch.index.images.geometry import fit
from regionmatch.index.images.pillow import Image, module
from regionmatch.index.images.samples import Convert
from regionmatch.index.images.spaces import HLG, POWER, PQ, WHITE_NITS, Space, nits_to_pq, pq_to_nits

_TONED_GAMMA = 2.2  # of the 8-bit pixels that tone mapping hands to LittleCMS
_TONE_STEPS = 4096
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)  # ITU-R BT.2100


def to_srgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    """uint8 RGB or CMYK pixels as sRGB. A profile that is damaged, or is for other channels, is ignored."""
    cmyk = pixels.shape[2] == 4
    if not cmyk and not (profile and changes_colours(profile)):
        return pixels
    transform = from_profile(profile, cmyk) if profile else None
    image = Image.frombytes("CMYK" if cmyk else "RGB", pixels.shape[1::-1], pixels.tobytes())
    return np.array(image.convert("RGB") if transform is None else transform(image))


@functools.lru_cache(maxsize=32)
def from_profile(profile: bytes, cmyk: bool) -> Convert | None:
    """The conversion from an ICC profile to sRGB, or None if the profile is damaged or is for other channels."""
    cms = module("ImageCms")
    mode = {b"RGB ": "RGB", b"GRAY": "L", b"CMYK": "CMYK"}.get(profile[16:20])
    if mode is None or (mode == "CMYK") != cmyk:
        return None
    try:
        source, srgb = cms.ImageCmsProfile(io.BytesIO(profile)), cms.createProfile("sRGB")
        exact = cms.Flags.NOOPTIMIZE if mode == "L" else cms.Flags.NONE  # The optimised form is coarse for greys.
        built = cms.buildTransform(source, srgb, mode, "RGB", flags=cms.Flags.NOCACHE | exact)
    except (OSError, cms.PyCMSError):
        return None
    return lambda image: built.apply(image if image.mode == mode else image.convert(mode))


@functools.lru_cache(maxsize=32)
def changes_colours(profile: bytes) -> bool:
    """Whether a profile for RGB or grey pixels is usable and differs from sRGB. Most are sRGB under another name."""
    transform = from_profile(profile, False)
    if transform is None or profile[16:20] != b"RGB ":
        return transform is not None
    probe = (np.indices((6, 6, 6)).T.reshape(1, -1, 3) * 51).astype(np.uint8)
    return bool(np.abs(np.asarray(transform(Image.fromarray(probe)), int) - probe).max() > 2)


@functools.lru_cache(maxsize=32)
def _profile_of(space: Space) -> bytes:
    import imagecodecs

    white, *corners = ((x, y, 1.0) for x, y in zip(space.primaries[::2], space.primaries[1::2], strict=True))
    curve = np.rint(space.light().clip(0, 1) * 65535).astype(np.uint16)
    return imagecodecs.cms_profile("rgb", whitepoint=white, primaries=sum(corners, ()), transferfunction=curve)


def in_srgb(convert: Convert, image: Image.Image, space: Space) -> Convert:
    """Follow `convert`, which makes any part of `image` RGB or RGBA, by a conversion from `space` to sRGB."""
    hdr = space.curve in (PQ, HLG)
    transform = from_profile(_profile_of(Space(space.primaries, POWER, _TONED_GAMMA) if hdr else space), False)
    assert transform is not None
    peak = _peak_nits(convert(image.resize(fit(image.size, 128), Image.Resampling.NEAREST)), space) if hdr else 0

    def converted(part: Image.Image) -> Image.Image:
        part = convert(part)
        result = transform(Image.fromarray(_toned(_nits(part, space), peak)) if hdr else part)
        if part.mode == "RGBA":
            result.putalpha(part.getchannel("A"))
        return result

    return converted


def _nits(image: Image.Image, space: Space) -> np.ndarray:
    """(height, width, 3) float32: the light that a display gives. For HLG it is the reference one of 1,000 nits."""
    light = space.light().astype(np.float32)[np.asarray(image)[..., :3]]
    if space.curve == HLG:
        light *= 1000 * np.einsum("yxc,c->yx", light, _LUMINANCE)[..., None] ** 0.2
    return light


def _peak_nits(sample: Image.Image, space: Space) -> float:
    """How bright a picture's highlights are, apart from a few stray pixels. It is at least paper white."""
    brightest = _nits(sample, space).max(axis=2)
    if sample.mode == "RGBA":
        brightest *= np.asarray(sample)[..., 3] > 0
    return max(WHITE_NITS, float(np.quantile(brightest, 0.999)))


def _toned(nits: np.ndarray, peak: float) -> np.ndarray:
    """Bring `peak` down to paper white by the curve of ITU-R BT.2390, which keeps shadows and mid-tones as they are.

    A picture with nothing brighter than paper white is not changed. The result is uint8 with `_TONED_GAMMA`.
    """
    top, white = nits_to_pq(np.array([peak, WHITE_NITS]))
    signal = nits_to_pq(peak * np.linspace(0, 1, _TONE_STEPS) ** 2)
    if top > white:
        knee = 1.5 * white - 0.5 * top
        signal = np.where(signal < knee, signal, white - (white - knee) * ((top - signal) / (top - knee)) ** 3)
    table = np.rint(255 * (pq_to_nits(signal) / WHITE_NITS).clip(0, 1) ** (1 / _TONED_GAMMA)).astype(np.uint8)
    return table[(np.sqrt(np.minimum(nits / peak, 1)) * (_TONE_STEPS - 1) + 0.5).astype(np.uint16)]
