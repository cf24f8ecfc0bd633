from unittest import mock

import pytest

from regionmatch.jobs.duplicates import workers
from tests.support.world import _unguarded, in_this_thread


@pytest.fixture
def here():
    """Run the jobs in this thread, with no cluster and no child."""
    with in_this_thread(), mock.patch.multiple(workers, guarded=_unguarded, start_children=lambda *_: None):
        yield
