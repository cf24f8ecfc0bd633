import io

import pillow_heif
import pytest
from PIL import Image

from regionmatch.index.images.picture import decode
from tests.support.making import saved, write
from tests.support.memory import outcomes, peaks


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    image = Image.new("RGB", (3200, 2400), (200, 120, 40))
    pillow_heif.from_pillow(image).save(heic := io.BytesIO(), enc_params={"preset": "ultrafast"})
    made = {
        "progressive.jpg": saved(image, "JPEG", progressive=True, subsampling=0),
        "cmyk.jpg": saved(image.convert("CMYK"), "JPEG", progressive=True),
        "a.png": saved(image, compress_level=1),
        "a.tif": saved(image, "TIFF", compression="packbits", strip_size=2**30),
        "a.webp": saved(image, "WEBP", method=0),
        "a.avif": saved(image, "AVIF", speed=10),
        "a.heic": heic.getvalue(),
    }
    return sorted(write(tmp_path_factory.mktemp("large"), made).iterdir())


def test_a_decoder_that_runs_out_of_memory_does_not_call_the_file_damaged(files):
    cases = [(path, megabytes * 2**20) for megabytes in (8, 40, 70) for path in files]
    right = {path: str(decode(path.read_bytes(), 128).pixels.mean()) for path in files}
    found = outcomes(cases)
    for (path, _), outcome in zip(cases, found, strict=True):
        assert outcome in ("there is not enough memory to decode it", right[path]), path.name
    assert found.count("there is not enough memory to decode it") >= len(files)


def test_the_estimate_of_memory_is_above_the_real_peak_and_near_it(files):
    for path, (expected, used) in zip(files, peaks([(path, 128, None) for path in files]), strict=True):
        assert used <= expected <= 3 * used, path.name
