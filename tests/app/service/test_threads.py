"""Results come back from the service's threads, whatever else those are doing."""

import asyncio
import random
import threading
import time

from regionmatch.service.threads import BATCH_SECONDS, Threads


def test_every_work_gets_its_own_result_in_any_order_of_arrival():
    async def main():
        threads, chance = Threads(3), random.Random(0)

        async def one(number):
            await asyncio.sleep(chance.choice([0, 0, 0.001, 0.03]))
            return await threads.run(lambda: time.sleep(number % 3 / 5000) or number)

        assert await asyncio.gather(*map(one, range(500))) == list(range(500))

    asyncio.run(main())


def test_a_result_does_not_wait_for_the_slow_works_behind_it():
    async def main():
        threads, start, end = Threads(1), threading.Event(), threading.Event()
        quick, *slow = [threads.run(it.wait) for it in (start, *[end] * 6)]
        start.set()
        try:
            assert await asyncio.wait_for(quick, 60)
            assert not any(it.done() for it in slow)
        finally:
            end.set()
        assert await asyncio.gather(*slow) == [True] * 6

    asyncio.run(main())


def test_after_a_slow_work_a_thread_has_room_for_only_one_more():
    async def main():
        threads = Threads(2)
        while threads.room == 4:
            await threads.run(int)
        await threads.run(lambda: time.sleep(BATCH_SECONDS))
        assert threads.room == 4

    asyncio.run(main())
