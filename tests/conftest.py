import pytest
import redis

from chinwag.store.connection import Store
from tests.stage import SIMULATORS, open_stage
from tests.support import RedisServer


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def redis_url(redis_server):
    """An empty, real Redis."""
    with redis.Redis.from_url(redis_server.url) as client:
        client.flushall()
    return redis_server.url


@pytest.fixture
async def store(redis_url):
    async with Store.open(redis_url) as opened:
        yield opened


@pytest.fixture(params=SIMULATORS)
async def stage(request, redis_url, tmp_path):
    """On each platform, unless the test parametrizes `stage` indirectly. The test starts the bot."""
    async with open_stage(request.param, redis_url, tmp_path) as opened:
        yield opened
    assert opened.chat.violations == []
    assert opened.model.violations == []
