"""Random operations and real kills. `python -m benchmarks.live` runs many more of both."""

import subprocess
import sys

from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from tests.support.uploading import Uploading


def test_writers_and_the_jobs_that_they_overtake_agree_with_a_dictionary():
    run_state_machine_as_test(Uploading, settings=settings(max_examples=4, stateful_step_count=6))


def test_what_a_killed_writer_acknowledged_is_in_the_store_and_in_a_rebuild(tmp_path):
    subprocess.run([sys.executable, "-m", "tests.support.uploading", tmp_path, "2"], check=True)
