from collections import Counter
from unittest import mock

from hypothesis import given, strategies as st

from regionmatch.cluster.backlog import Backlog


def keys(task):
    return ["/a/file.jpg", *(f"https://{host}/1.jpg" for host in task[1])]


@given(st.lists(st.sets(st.sampled_from("abc")), max_size=30), st.integers(0, 40), st.integers(1, 20), st.randoms())
def test_every_task_runs_once_and_no_host_is_ever_past_its_limit(hosts, threads, limit, random):
    backlog, running, done = Backlog(enumerate(hosts), keys), [], []
    with mock.patch.dict("os.environ", REGIONMATCH_CONNECTIONS=str(limit)):
        while True:
            running += iter(lambda: backlog.take(threads), None)
            if not running:
                break
            shares = [Counter(it.allowance.connections if it.allowance else ()) for it in running]
            assert [set(+share) for share in shares] == [it.task[1] for it in running]
            assert max(sum(shares, Counter()).values(), default=0) <= limit
            done.append(backlog.finish(running.pop(random.randrange(len(running)))))
    assert sorted(number for number, _ in done) == list(range(len(hosts)))


@given(st.integers(1, 40), st.integers(1, 40))
def test_a_host_s_whole_limit_is_shared_out_evenly(tasks, threads):
    backlog = Backlog(enumerate(["a"] * tasks), keys)
    shares = [turn.allowance.connections["a"] for turn in iter(lambda: backlog.take(threads), None)]
    assert (sum(shares), len(shares)) == (16, min(tasks, threads, 16))
    assert max(shares) - min(shares) <= 1
