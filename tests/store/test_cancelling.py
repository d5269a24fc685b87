import asyncio


async def test_a_cancellation_is_never_swallowed_by_a_redis_call(store):
    async def keep_asking():
        while True:
            await store.redis.ping()

    for steps in range(60):
        task = asyncio.create_task(keep_asking())
        for _ in range(steps):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task], timeout=5)
        assert not task.cancel(), f"a cancellation after {steps} steps was lost"
