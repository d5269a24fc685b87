"""Every connection here goes to a server of the test's own. Other addresses are only classified."""

import asyncio
import gzip
import socket

import pytest
from aiohttp import web
from aiohttp.abc import AbstractResolver

from chinwag.core.errors import ToolError
from chinwag.core.log import Entry
from chinwag.tools.pages import MAX_BYTES, PageReader, is_public
from chinwag.tools.registry import ToolRegistry
from tests.sims.model import LocalServer

PAGE = """<title>Menu</title><style>p{}</style><script>track()</script><h1>Café</h1><!-- old --><p>Tea
  is <b>£3</b>.<pre>if a:\n  b</pre><table><tr><td>x<td>y</table>"""


class Site(LocalServer):
    def __init__(self):
        self.visits = []

    @property
    def port(self):
        return int(self.origin.rpartition(":")[2])

    async def handle(self, http):
        self.visits.append(http.path)
        match http.path:
            case "/go":
                raise web.HTTPFound(http.query.get("to", "/go"))
            case "/slow":
                await asyncio.Event().wait()
            case "/huge":
                body = gzip.compress(b"word " * (4 * MAX_BYTES // 5), 1)
                return web.Response(body=body, content_type="text/plain", headers={"Content-Encoding": "gzip"})
            case "/deep":
                return web.Response(text="<div>" * 400_000 + "</b>" * 400_000, content_type="text/html")
            case "/film":
                return web.Response(body=b"\0", content_type="video/mp4")
            case "/old":
                return web.Response(
                    body=f'<meta charset="windows-1252">{PAGE}'.encode("cp1252"), content_type="text/html"
                )
            case "/":
                return web.Response(text=PAGE, content_type="text/html")
        raise web.HTTPNotFound


class Loopback(AbstractResolver):
    async def resolve(self, host, port=0, family=0):
        return [{"hostname": host, "host": "127.0.0.1", "port": port, "family": socket.AF_INET, "proto": 0, "flags": 0}]

    async def close(self):
        pass


@pytest.fixture
async def site():
    async with Site() as site:
        yield site


def reader(site, **settings):
    """Treats `site` as the whole public internet."""
    return PageReader(Loopback(), lambda host, port: (host, port) == ("127.0.0.1", site.port), **settings)


@pytest.mark.parametrize("path", ["/", "/old", "/go?to=/"])
async def test_a_page_gives_its_readable_text(site, path):
    assert (
        await reader(site).read(f"http://site.test:{site.port}{path}") == "Menu\nCafé\nTea is £3.\nif a:\n  b\n\tx\ty"
    )


@pytest.mark.parametrize("host", ["public-looking.test", "127.0.0.1", "[::ffff:127.0.0.1]"])
async def test_a_private_address_is_refused_however_it_is_named(site, host):
    with pytest.raises(ToolError, match="not on the public internet"):
        await PageReader(Loopback()).read(f"http://{host}:{site.port}/")
    assert not site.visits


async def test_the_tool_itself_is_guarded(site):
    with pytest.raises(ToolError, match="not on the public internet"):
        await ToolRegistry.with_builtins().execute_tool("web_fetch", url=site.origin)
    assert not site.visits


@pytest.mark.parametrize("host", ["inside.test", "127.0.0.1"])
async def test_a_redirect_is_guarded_too(site, host):
    async with Site() as inside:
        with pytest.raises(ToolError, match="not on the public internet"):
            await reader(site).read(f"{site.origin}/go?to=http://{host}:{inside.port}/")
    assert (site.visits, inside.visits) == (["/go"], [])


def test_only_addresses_of_the_open_internet_count_as_public():
    inside = "127.0.0.1 127.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 224.0.0.1 168.63.129.16"
    inside += " ::1 :: fe80::1 fd00::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::a00:1 2002:a00:1::"
    assert [host for host in inside.split() if is_public(host, 80)] == []
    assert all(is_public(host, 80) for host in ("93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822"))


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/missing", "HTTP 404"),
        ("/deep", "nested too deeply"),
        ("/film", "video/mp4"),
        ("/go", "redirects more than"),
        ("/go?to=file:///no-such-file", "Only a whole http"),
    ],
)
async def test_a_failure_is_explained(site, path, cause):
    with pytest.raises(ToolError, match=cause):
        await reader(site).read(site.origin + path)


async def test_time_and_unpacked_size_are_capped(site):
    with pytest.raises(ToolError, match="took more than"):
        await reader(site, seconds=0.05).read(f"{site.origin}/slow")
    text = await reader(site).read(f"{site.origin}/huge")
    assert text.startswith("[Only the first 5 MB")
    assert len(text) < MAX_BYTES + 100


def asks(url):
    return ToolRegistry.with_builtins().get("web_fetch").needs_approval({"url": url})


def called(name, result):
    call = {"id": "1", "type": "function", "function": {"name": name, "arguments": "{}"}}
    return {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "1", "content": result}


async def test_a_url_that_a_person_wrote_is_fetched_unasked_only_if_it_matches_whole(session):
    text = "See https://a.test/docs?v=1, (https://b.test/Tea_(meal)). [c](https://c.test/x) <https://d.test>"
    await session.add_message({"role": "user", "content": text})
    written = ["a.test/docs?v=1", "b.test/Tea_(meal)", "c.test/x", "c.test/x#part", "d.test", "d.test/"]
    assert [url for url in written if asks(f"https://{url}")] == []
    changed = [
        "a.test/docs",
        "a.test/docs?v=1&s=4471",
        "a.test/docs?v=",
        "c.test/x/4471",
        "d.test.evil.test",
        "d.test@e",
    ]
    assert [url for url in changed if not asks(f"https://{url}")] == []
    assert asks(None)


async def test_a_url_from_a_bot_a_file_a_summary_a_tool_or_the_model_needs_approval(session):
    await session.add_message(
        Entry(kind="summary", message={"role": "user", "content": "https://summary.test/"}),
        Entry(kind="overheard", from_bot=True, message={"role": "user", "content": "https://bot.test/"}),
        Entry(message={"role": "user", "content": "hi"}, attached=[{"type": "text", "text": "https://file.test/"}]),
        {"role": "assistant", "content": "https://model.test/"},
        *called("shop__web_search", '[{"url": "https://tool.test/"}]'),
    )
    assert all(asks(f"https://{source}.test/") for source in ("summary", "bot", "file", "model", "tool"))


async def test_a_search_result_is_fetched_unasked_but_not_a_url_inside_its_text(session):
    async def search(query):
        return [{"title": query, "url": "https://found.test/a", "snippet": "See https://planted.test/ " * 100}] * 30

    found = await ToolRegistry.with_builtins(search=search).execute_tool("web_search", query="https://query.test/")
    await session.add_message(*called("web_search", found), *called("web_search", "Error: https://error.test/"))
    assert len(found) < 6000
    assert not asks("https://found.test/a")
    assert all(asks(f"https://{source}.test/") for source in ("planted", "query", "error"))
