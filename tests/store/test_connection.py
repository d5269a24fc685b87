import subprocess

import pytest
from redis.asyncio import Redis

from chinwag.core.errors import ConfigError, StoreError
from chinwag.store.connection import FORMAT, Store
from tests.support import RedisServer, free_port, sentinel_for


async def refusal_of(url):
    with pytest.raises(ConfigError) as refused:
        async with Store.open(url):
            pass
    assert "hunter" not in str(refused.value)
    return str(refused.value)


async def takes_writes(url):
    async with Store.open(url) as store:
        return await store.redis.set(store.key("word"), "plum")


@pytest.fixture
def tls(tmp_path):
    """The options of a server that also speaks TLS, that port, and the file that vouches for it."""
    port, certificate = free_port(), str(tmp_path / "cert.pem")
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout key.pem -out cert.pem"
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{request} {names}".split(), cwd=tmp_path, check=True, capture_output=True)
    options = f"--tls-port {port} --tls-cert-file cert.pem --tls-key-file key.pem --tls-auth-clients no"
    return [*options.split(), "--tls-ca-cert-file", certificate], port, certificate


async def test_a_password_or_a_user_is_taken_from_the_url_and_never_shown(tmp_path):
    user = "--user", "bot", "on", ">hunter3", "~{chinwag}:*", "&{chinwag}:*", "+@all", "-@dangerous"
    with RedisServer(tmp_path, "--requirepass", "hunter/2@", *user) as server:
        at = f"127.0.0.1:{server.port}"
        assert await takes_writes(f"redis://:hunter%2F2%40@{at}/3")
        async with Store.open(f"redis://bot:hunter3@{at}") as store:
            assert "does not allow INFO" in (await store.warnings())[0]
        assert "refused the password" in await refusal_of(f"redis://:hunter1@{at}")
        assert "refused the password" in await refusal_of(f"redis://{at}")
        assert "not a Redis address" in await refusal_of(f"redis://:hunter/2@@{at}")


async def test_tls_is_verified(tmp_path, tls):
    options, port, certificate = tls
    with RedisServer(tmp_path, *options):
        assert await takes_writes(f"rediss://127.0.0.1:{port}?ssl_ca_certs={certificate}")
        assert await takes_writes(f"rediss://127.0.0.1:{port}?ssl_cert_reqs=none")
        assert "certificate" in await refusal_of(f"rediss://127.0.0.1:{port}")


async def test_sentinel_takes_its_own_password_and_skips_a_dead_one(tmp_path):
    settings = "sentinel auth-pass main hunter2", "requirepass hunter3"
    with RedisServer(tmp_path, "--requirepass", "hunter2") as server, sentinel_for(server, tmp_path, *settings) as it:
        url = f"redis+sentinel://:hunter2@127.0.0.1:{free_port()},127.0.0.1:{it.port}"
        assert await takes_writes(f"{url}/main/2?sentinel_password=hunter3")
        assert "No master found" in await refusal_of(f"{url}/other?sentinel_password=hunter3")
        assert "No master found" in await refusal_of(f"{url}/main?sentinel_password=hunter4")


async def test_sentinel_works_over_tls(tmp_path, tls):
    options, port, certificate = tls
    with RedisServer(tmp_path, *options) as server:
        server.port, tls_port = port, free_port()
        sentinel = sentinel_for(server, tmp_path)
        sentinel.options = *sentinel.options, *options, "--tls-port", str(tls_port), "--tls-replication", "yes"
        with sentinel:
            assert await takes_writes(f"rediss+sentinel://127.0.0.1:{tls_port}/main?ssl_ca_certs={certificate}")


@pytest.mark.parametrize(
    ("url", "told"),
    [
        ("redis://:hunter2@127.0.0.1:{port}", "Cannot reach Redis at 127.0.0.1"),
        ("redis://:hunter2@127.0.0.1:{port}?colour=red", "colour"),
        ("127.0.0.1:{port}", "Write it as"),
        ("redis+sentinel://:hunter2@127.0.0.1:{port}", "Write it as"),
    ],
)
async def test_a_url_that_leads_nowhere_is_refused_with_the_fix(url, told):
    assert told in await refusal_of(url.format(port=free_port()))


async def test_eviction_and_no_persistence_are_named_with_the_fix(tmp_path, store):
    assert await store.warnings() == []
    with RedisServer(tmp_path, "--appendonly", "no", "--maxmemory", "99mb", "--maxmemory-policy", "volatile-lru") as it:
        async with Store.open(it.url) as careless:
            evicts, forgets = await careless.warnings()
    assert ("noeviction" in evicts, "appendonly" in forgets) == (True, True)


async def test_a_full_server_can_be_opened_and_says_that_it_is_full(tmp_path):
    with RedisServer(tmp_path, "--maxmemory", "1") as server:
        async with Store.open(server.url) as store:
            with pytest.raises(StoreError, match="full"):
                await store.check()


async def test_a_newer_format_is_refused_and_left_as_it_is(redis_url):
    async with Redis.from_url(redis_url) as redis:
        await redis.set("{chinwag}:format", FORMAT + 1)
        assert "Upgrade Chinwag" in await refusal_of(redis_url)
        assert (await redis.dbsize(), int(await redis.get("{chinwag}:format"))) == (1, FORMAT + 1)
