import pytest
from aiohttp import web

from chinwag.core.errors import ToolError
from chinwag.llm.search import search
from tests.sims.model import LocalServer


class Tavily(LocalServer):
    async def handle(self, http):
        if http.headers["Authorization"] != "Bearer right":
            return web.json_response({"detail": f"Bad key {http.headers['Authorization']}"}, status=401)
        result = {"title": (await http.json())["query"], "url": "https://example.com/", "content": "Snow."}
        return web.json_response({"results": [result]})


async def test_results_have_a_title_a_url_and_a_snippet():
    async with Tavily() as server:
        found = await search("Oslo & weather", "tavily", "right", server.origin)
    assert found == [{"title": "Oslo & weather", "url": "https://example.com/", "snippet": "Snow."}]


async def test_a_refused_key_is_not_echoed():
    async with Tavily() as server:
        with pytest.raises(ToolError, match="refused the API key") as raised:
            await search("Oslo", "tavily", "hunter2", server.origin)
    assert "hunter2" not in str(raised.value)


async def test_an_unknown_provider_is_told_the_choices():
    with pytest.raises(ToolError, match="tavily"):
        await search("Oslo", "tavly", None, None)
