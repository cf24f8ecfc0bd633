import subprocess

from tests.support.making import photo, saved
from tests.support.serving import COMMAND


def test_a_damaged_tiff_gets_one_line_and_none_from_libtiff(flags, tmp_path):
    data = saved(photo(400, 300), "TIFF", compression="tiff_lzw")
    (damaged := tmp_path / "damaged.tif").write_bytes(data[:20] + b"\xff" * 200 + data[220:])
    done = subprocess.run([*COMMAND, "query", damaged, "--store", flags.store], capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert (done.returncode, "cut off or damaged" in line) == (1, True)
